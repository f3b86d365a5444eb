"""Faster ways to the result of the paper's layers. Each steps aside where it would differ."""
