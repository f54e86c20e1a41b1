"""`doctor`: what stands between this host and a complete record, and how to mend it."""
