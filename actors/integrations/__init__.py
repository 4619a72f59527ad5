"""Adapters for web and agent frameworks. Each needs an extra, which its import error names."""
