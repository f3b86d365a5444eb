"""Requests, words and windows."""
