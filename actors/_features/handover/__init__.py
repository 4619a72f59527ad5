"""`Supervisor.transfer`, which gives a conversation to another owner."""
