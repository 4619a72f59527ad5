"""From the figures of each round to ratios, medians, tables, JSON and plots."""
