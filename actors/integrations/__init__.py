"""Adapters for web and agent frameworks. Importing one without its extra names the extra."""
