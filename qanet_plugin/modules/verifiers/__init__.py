"""Verifiers, which may turn the reader's span into "no answer"."""
