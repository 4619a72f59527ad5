"""All that SQLite and PostgreSQL share. Each of them adds only SQL, as a `Database`."""
