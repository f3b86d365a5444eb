"""Wiring and losses."""
