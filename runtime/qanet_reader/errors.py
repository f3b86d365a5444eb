"""The error for input that the user can correct."""


class InputError(ValueError):
    """A file, setting or question cannot be used. The message says where, why and what to do."""
