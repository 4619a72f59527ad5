"""Scenarios of everyday work: what a turn costs, and how that changes with age and numbers."""
