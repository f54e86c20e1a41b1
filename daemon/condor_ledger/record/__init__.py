"""Events to jobs, attempts and checkpoints. No I/O and no clock."""
