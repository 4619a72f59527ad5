"""What a conversation should hold. It shares no logic with the engine."""
