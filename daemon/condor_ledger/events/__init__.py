"""Bytes of a job event log to typed events. No I/O and no clock."""
