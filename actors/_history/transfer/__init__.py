"""A whole conversation on its way out as JSON, or on its way back in. No I/O."""
