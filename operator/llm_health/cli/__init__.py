"""The commands. Only `main` is loaded for --help and --version, and it imports nothing heavy."""
