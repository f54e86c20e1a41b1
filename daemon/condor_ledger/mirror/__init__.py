"""Copying the record into a PostgreSQL that a pool's ledgers share."""
