"""Finds log files and reads them, once or as they grow, into batches of events with their positions."""
