"""Sequences of vectors to sequences of vectors."""
