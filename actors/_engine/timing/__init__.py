"""Clocks and alarms."""
