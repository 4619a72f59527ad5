"""Adapters for web and agent frameworks. Each module needs the extra of its own name."""
