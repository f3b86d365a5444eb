"""The errors that the commands report in one line."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from allennlp.common.checks import ConfigurationError

from qanet_reader import errors


class InputError(ConfigurationError, errors.InputError):
    """A file, setting or question cannot be used. The message says where, why and what to do."""


class DivergedError(FloatingPointError):
    """Training has stopped because the loss or the weights are not finite."""


@contextmanager
def plugin_errors() -> Iterator[None]:
    """Raise `qanet_reader`'s errors as ours, which AllenNLP's users catch as its own."""
    try:
        yield
    except errors.InputError as error:
        raise InputError(str(error)) from None


def import_extra(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"{error}. Install qanet-plugin with its `onnx` extra.") from None
