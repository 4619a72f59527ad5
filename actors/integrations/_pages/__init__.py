"""What the AI SDK's routes and AG-UI's share."""
