"""The error for input that the user can correct."""

from allennlp.common.checks import ConfigurationError


class InputError(ConfigurationError, ValueError):
    """A file, setting or question cannot be used. The message says where, why and what to do."""
