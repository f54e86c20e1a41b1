"""Carrying decisions out, with an audit row before and after each."""
