"""Whether a target's reconcile is stuck."""
