"""Facts and a time in, findings out. Nothing here does I/O or reads a clock."""
