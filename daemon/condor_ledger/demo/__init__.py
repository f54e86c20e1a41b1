"""A first run that works anywhere. EventLog is a recording of a small real pool, with its clock in UTC."""
