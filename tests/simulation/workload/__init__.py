"""What the callers do, and what each may then be told."""
