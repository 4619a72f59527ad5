"""The parts of the `server` scenario: a model, the applications that call it, and their users."""
