"""Files to batches with positions: discovery, identity, rotation and following."""
