"""The engine. A turn travels supervisor -> roster -> mailbox -> actor -> store."""
