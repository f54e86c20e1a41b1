"""The one pipeline from batches of events to committed records, and reconciling with the queue."""
