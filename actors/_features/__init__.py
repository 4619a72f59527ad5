"""What is built on the engine, one folder each. The engine knows none of them by name."""
