"""Reads an archive's config, and points it at the archive's own files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Optional

from allennlp.common import Params
from allennlp.common.checks import ConfigurationError
from allennlp.models import Model

from qanet_plugin.archives.contents import FORMAT, Contents
from qanet_plugin.errors import InputError
from qanet_plugin.storage.locations import PathOrStr

_TRANSFORMER_TYPES = (
    "pretrained_transformer",
    "pretrained_transformer_mismatched",
    "pretrained_reader",
    "pretrained",
)


def is_ours(config: Optional[dict[str, Any]]) -> bool:
    """Whether the config's model is one of this plugin's, or a subclass of one."""
    model = (config or {}).get("model")
    try:
        kind, _ = Model.resolve_class_name(model["type"] if isinstance(model, dict) else str(model))
    except (ConfigurationError, KeyError):
        return False
    return any(parent.__module__.startswith("qanet_plugin.") for parent in kind.__mro__)


def use_own_files(params: Params, serialization_dir: Optional[PathOrStr]) -> None:
    """Before a part is built from an archive: check the format, and keep it off the network."""
    if serialization_dir is None:
        return
    contents = Contents(Path(serialization_dir))
    if contents.format() > FORMAT:
        raise InputError(
            f"This archive has format {contents.format()}, and this qanet-plugin reads up to "
            f"{FORMAT}. Upgrade qanet-plugin."
        )
    for is_embedder, part in transformer_parts(params.params):
        if (folder := contents.transformer(part["model_name"])).exists():
            part["model_name"] = str(folder)
            for key in ("tokenizer_kwargs", "transformer_kwargs"):
                (part.get(key) or {}).pop("subfolder", None)
            if is_embedder:  # The archive's weights follow.
                part["load_weights"] = False
                for key in ("override_weights_file", "reinit_modules"):
                    part.pop(key, None)


def use_own_transformer(params: Params, serialization_dir: Optional[PathOrStr]) -> None:
    """`use_own_files`, for a part that is itself a transformer."""
    params["type"] = "pretrained"  # AllenNLP has taken its type off.
    use_own_files(params, serialization_dir)
    del params["type"]


def transformer_parts(node: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[bool, dict]]:
    """Each stock transformer part's settings, after whether that part is an embedder."""
    if isinstance(node, dict):
        if node.get("type") in _TRANSFORMER_TYPES:
            yield {"token_indexers", "tokenizer"}.isdisjoint(path), node
        for key, child in node.items():
            yield from transformer_parts(child, (*path, key))
