"""`make demo`: five real incidents, replayed against a real API server and the real operator."""
