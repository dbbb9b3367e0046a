"""All that talks to routes and engines."""
