"""Trying rules on the stored history. Nothing here writes, acts or notifies."""
