"""Records and a given time to explained decisions. No I/O and no clock."""
