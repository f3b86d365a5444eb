"""A module for each format. Its `read(content, name)` gives what a person would see of a file."""
