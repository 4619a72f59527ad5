"""What each kind of call does to the tables, inside a transaction that its caller has begun."""
