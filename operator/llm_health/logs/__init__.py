"""Diagnosing a process from its log alone: `reader` sorts the lines, and `diagnosis` gives the findings."""
