"""The daemon's read-only HTTP interface."""
