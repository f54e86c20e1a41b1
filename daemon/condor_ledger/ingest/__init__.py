"""The one pipeline from batches of events to committed records, and the work that feeds and tends it."""
