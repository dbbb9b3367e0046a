"""Which requests each target gets, and when."""
