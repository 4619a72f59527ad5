"""Scenarios that strain a store: too much work, a greedy owner, silence, and sheer size."""
