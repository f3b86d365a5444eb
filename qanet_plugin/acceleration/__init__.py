"""Faster equals of the plain modules. `choosing.accelerate` puts them on a model from outside."""
