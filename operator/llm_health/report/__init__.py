"""How findings reach people: Events, metrics and our own log."""
