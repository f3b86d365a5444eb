"""Tells a Hugging Face reader's name or folder from the path of an archive."""

import json
import os
import re
from pathlib import Path
from typing import Any

from transformers import AutoConfig

from qanet_plugin.errors import InputError
from qanet_plugin.storage.locations import PathOrStr, expand

_NAME = re.compile(r"(?P<owner>[A-Za-z0-9][\w-]*)/[A-Za-z0-9][\w.-]*")
# How a mistyped path ends. No download is tried for one.
_FILE = re.compile(r"\.[A-Za-z][A-Za-z0-9]{0,4}$|\.(tar|safetensors)|/model$", re.IGNORECASE)


def reader_named(location: PathOrStr) -> str | None:
    """The name or folder to give to transformers, or None if this is not one of its models."""
    path = Path(expand(location))
    if path.is_dir():
        try:
            is_hugging_face = "model_type" in json.loads((path / "config.json").read_text())
        except (OSError, ValueError, TypeError, RecursionError):
            return None
        return str(path.resolve()) if is_hugging_face else None
    name = _NAME.fullmatch(location) if isinstance(location, str) else None
    if not name or _FILE.search(name[0]):
        return None
    return None if os.path.lexists(name["owner"]) else name[0]


def config_for(name: str) -> dict[str, Any]:
    """The config of an archive that reads with this model."""
    try:
        kinds = AutoConfig.from_pretrained(name).architectures or ["not stated"]
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        if os.path.isdir(name):
            raise InputError(f"{name}: this model cannot be loaded: {cause}") from None
        raise InputError(
            f"{name}: this was tried as a path, and there is no such file; and as a name on "
            f"Hugging Face, which has no such model that it can load ({cause})."
        ) from None
    if not any("QuestionAnswering" in kind for kind in kinds):
        raise InputError(f"{name}: this is not an extractive reader. Its kind is {kinds[0]}.")
    return {
        "dataset_reader": {"type": "squad_v2"},
        "data_loader": {"type": "squad_v2", "batch_size": 256},
        "evaluation": {"type": "squad_v2"},
        "model": {"type": "pretrained_reader", "model_name": name},
    }
