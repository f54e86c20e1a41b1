"""Rows and job stories as tables, JSON and CSV."""
