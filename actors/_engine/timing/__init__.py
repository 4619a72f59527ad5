"""Clocks, alarms, and the removal of what has expired."""
