"""Diagnosing a controller from its log alone: `lines` reads, `formats` parses, and `ledger` counts."""
