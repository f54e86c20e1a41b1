"""Applying one job's events, in order, to its record. `dispatch` has the table of steps."""
