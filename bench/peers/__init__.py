"""Other libraries, each at its default durability: a flush before the turn returns."""
