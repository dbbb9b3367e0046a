"""Whether a target serves, and which layer fails if it does not."""
