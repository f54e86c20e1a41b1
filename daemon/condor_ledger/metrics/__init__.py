"""Prometheus metrics. A scrape reads memory only."""
