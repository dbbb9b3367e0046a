"""`make bench`: the real operator on a real API server, at the default settings."""
