"""Tells you when a model stops serving, and which layer is at fault."""

__version__ = "0.2.0"
USER_AGENT = f"llm-health/{__version__}"
