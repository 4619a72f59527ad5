"""Running summaries of what a window evicts."""
