"""Telling people about decisions, from a durable outbox."""
