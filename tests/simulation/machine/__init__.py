"""The clock, the processes and the database, and all that goes wrong with them."""
