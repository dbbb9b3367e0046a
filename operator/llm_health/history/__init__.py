"""What Prometheus remembers of the operator's verdicts."""
