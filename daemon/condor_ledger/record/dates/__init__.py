"""Putting events at their true times: zones, the repeated hour and steps of the clock."""
