"""The rules of history: messages, windows and prompts. Pure, synchronous, free of I/O."""
