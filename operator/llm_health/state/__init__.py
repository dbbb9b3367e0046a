"""What we have seen of each target over time."""
