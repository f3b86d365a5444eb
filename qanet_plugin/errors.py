"""The errors that the commands report in one line."""

from allennlp.common.checks import ConfigurationError


class InputError(ConfigurationError, ValueError):
    """A file, setting or question cannot be used. The message says where, why and what to do."""


class DivergedError(FloatingPointError):
    """Training has stopped because the loss or the weights are not finite."""
