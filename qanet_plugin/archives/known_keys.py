"""Checks a config against the constructors that it names, before anything is built or read.

AllenNLP hands an unknown key to any constructor that takes `**kwargs`, where it is lost or ends in
a traceback, and builds the model and the trainer only after it has read the data.
"""

import difflib
import inspect
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Union, get_args, get_origin

from allennlp.commands.train import TrainModel
from allennlp.common import FromParams, Lazy, Registrable
from allennlp.common.checks import ConfigurationError
from allennlp.common.params import parse_overrides, with_overrides
from allennlp.evaluation import Evaluator

from qanet_plugin.errors import InputError

# What `allennlp train` takes out of a config itself.
_OF_THE_COMMAND: dict[str, Any] = {
    **dict.fromkeys(("random_seed", "numpy_seed", "pytorch_seed"), int),
    "include_in_archive": Any,
    "evaluation": Evaluator,
    "distributed": dict.fromkeys(
        ("cuda_devices", "num_nodes", "primary_address", "primary_port", "ddp_accelerator"), Any
    ),
}
_KNOWN_PACKAGES = ("allennlp", "qanet_plugin")
_VALUES = {
    int: ((int, bool), "a whole number"),
    bool: ((int, bool), "true or false"),
    float: ((int, float), "a number"),
}


def overridden(config: dict[str, Any], overrides: str | dict[str, Any] | None) -> dict[str, Any]:
    """The config with a command line's changes, each of which must lead to a place in it."""
    changes = parse_overrides(overrides) if isinstance(overrides, str) else overrides or {}
    for key in changes:
        node: Any = config
        for depth, part in enumerate(parts := key.split(".")[:-1]):
            node = (
                dict(zip(map(str, range(len(node))), node, strict=True))
                if type(node) is list
                else node
            )
            if not isinstance(node, dict) or node.get(part) is None:
                raise _unknown(parts[: depth + 1], node if isinstance(node, dict) else ())
            node = node[part]
    return with_overrides(config, changes)


def check_keys(config: dict[str, Any]) -> None:
    _check(TrainModel, config, [], _OF_THE_COMMAND)


def settings_of(kind: type, constructor: str | None = None) -> dict[str, Any] | None:
    """The annotation of each key that a class takes, or None if its own code decides that."""
    reader: Any = getattr(kind, "from_params", FromParams.from_params)
    if not reader.__module__.startswith((FromParams.__module__, "qanet_plugin.")):
        return None
    settings: dict[str, Any] = getattr(kind, "settings_besides_arguments", dict)()
    methods = [getattr(kind, constructor)] if constructor else []
    methods += [
        vars(parent)["__init__"] for parent in kind.__mro__[:-1] if "__init__" in vars(parent)
    ]
    for method in methods:
        parameters = inspect.signature(method).parameters.values()
        named = (p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
        settings = {p.name: p.annotation for p in named if p.name != "self"} | settings
        if not any(p.kind is p.VAR_KEYWORD for p in parameters):
            break
        if method.__module__.startswith("torch."):  # It passes nothing on.
            break
        if method.__module__.partition(".")[0] not in _KNOWN_PACKAGES:
            return None
    return settings


def _check(annotation: Any, value: Any, path: list[str], more: Mapping[str, Any] = {}) -> None:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if value is None:
        return
    if isinstance(annotation, dict) and isinstance(value, dict):
        for key, child in value.items():
            if key not in annotation:
                raise _unknown([*path, key], annotation)
            _check(annotation[key], child, [*path, key])
    elif origin is Lazy or (origin is Union and arguments[1:] == (type(None),)):
        _check(arguments[0], value, path)
    elif origin is list and isinstance(value, list):
        for index, child in enumerate(value):
            _check(arguments[0], child, [*path, str(index)])
    elif origin is dict and isinstance(value, dict):
        for key, child in value.items():
            _check(arguments[1], child, [*path, key])
    elif annotation in _VALUES and type(value) not in _VALUES[annotation][0]:
        raise InputError(f"{'.'.join(path)} must be {_VALUES[annotation][1]}, not {value!r}.")
    elif hasattr(annotation, "from_params") and isinstance(value, dict):
        settings = _settings_of_type(annotation, value)
        if settings and "_pretrained" not in value:
            _check({"type": Any, **settings, **more}, value, path)


def _settings_of_type(base: Any, value: dict[str, Any]) -> dict[str, Any] | None:
    if base not in Registrable._registry:
        return settings_of(base)
    with suppress(ConfigurationError):  # AllenNLP will say which types there are.
        name = value.get("type") or base.default_implementation or ""
        return settings_of(*base.resolve_class_name(name))
    return None


def _unknown(path: list[str], known: Iterable[str]) -> InputError:
    if path == ["model", "compile"]:
        return InputError('"model.compile" is gone, since kernels run by default. Leave it out.')
    nearest = difflib.get_close_matches(path[-1], list(known), n=1, cutoff=0)
    hint = f' The nearest is "{".".join([*path[:-1], *nearest])}".' if nearest else ""
    return InputError(f'There is no setting "{".".join(path)}".{hint}')
