"""Tokens to vectors."""
