"""The public `Supervisor`, and the one place where the engine and its features are joined."""
