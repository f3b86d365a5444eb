"""What has to happen around the import of single AllenNLP modules.

A stand-in is supplied only where the real thing is missing, and only while the module that names
it is being imported, so no other library ever sees one.
"""

import importlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial, wraps
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any, NoReturn


def _refuse(name: str) -> NoReturn:
    raise RuntimeError(
        f"This part of AllenNLP needs {name}, which is missing or unusable here. "
        "qanet-plugin supplies a stand-in only so that AllenNLP can be imported."
    )


@contextmanager
def _stand_in_classes(package: str, names: Sequence[str], base: type = object) -> Iterator[None]:
    def stand_in(name: str) -> type:
        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            _refuse(f"{package}.{name}")

        return type(name, (base,), {"__init__": refuse, "get_token": refuse})

    importlib.import_module(package)
    missing = [name for name in names if not hasattr(sys.modules[package], name)]
    module = sys.modules[package]  # A lazy package may have replaced itself by now.
    for name in missing:
        setattr(module, name, stand_in(name))
    try:
        yield
    finally:
        for name in missing:
            delattr(module, name)


def _hub_classes() -> AbstractContextManager[None]:
    return _stand_in_classes("huggingface_hub", ["HfFolder", "Repository"])


def _transformers_adamw() -> AbstractContextManager[None]:
    import torch

    return _stand_in_classes("transformers", ["AdamW"], torch.optim.Optimizer)


class _AbsentModule(ModuleType):
    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):
            raise AttributeError(name)
        _refuse(f"{self.__name__}.{name}")


@contextmanager
def _torchvision() -> Iterator[None]:
    stand_ins: dict[str, ModuleType] = {}
    try:
        importlib.import_module("torchvision")
    except (ImportError, RuntimeError, OSError, AttributeError):  # Absent, or for another torch.
        for name in ("torchvision", "torchvision.ops", "torchvision.ops.boxes"):
            stand_ins[name] = _AbsentModule(name)
            parent, _, child = name.rpartition(".")
            if parent:
                setattr(stand_ins[parent], child, stand_ins[name])
    sys.modules.update(stand_ins)
    try:
        yield
    finally:
        for name in stand_ins:
            del sys.modules[name]


@contextmanager
def _archival() -> Iterator[None]:
    from qanet_bootstrap.archives import extracted_archive

    yield
    names = vars(sys.modules["allennlp.models.archival"])
    stock = names["archive_model"]

    @wraps(stock)
    def archive_model(*args: Any, **kwargs: Any) -> str:
        # Until the plugin is imported, no model is one of its own.
        ours = sys.modules.get("qanet_plugin.archives.runs")
        return (ours and ours.archive_run(*args, **kwargs)) or stock(*args, **kwargs)

    names.update(extracted_archive=extracted_archive, archive_model=archive_model)


@contextmanager
def _transformers_5_tokenizers() -> Iterator[None]:
    from qanet_bootstrap.tokenizers import repaired

    yield
    names = vars(sys.modules["allennlp.common.cached_transformers"])
    names["get_tokenizer"] = repaired(names["get_tokenizer"])


@contextmanager
def _moving_progress_bars() -> Iterator[None]:
    # tqdm learns how many items to leave between redraws, and AllenNLP stops the thread that resets
    # this. After `--recover` has raced past the finished batches, the bar would stand still.
    yield
    bars = sys.modules["allennlp.common.tqdm"].Tqdm
    bars.tqdm = staticmethod(partial(bars.tqdm, miniters=1))


@contextmanager
def _plugin_registration() -> Iterator[None]:
    # AllenNLP parses its arguments before it reads --include-package: too late for subcommands.
    yield
    importlib.import_module("qanet_plugin")


_REPAIRS: dict[str, Callable[[], AbstractContextManager[None]]] = {
    "allennlp.commands": _plugin_registration,
    "allennlp.common.cached_transformers": _transformers_5_tokenizers,
    "allennlp.common.push_to_hf": _hub_classes,
    "allennlp.common.tqdm": _moving_progress_bars,
    "allennlp.data.image_loader": _torchvision,
    "allennlp.models.archival": _archival,
    "allennlp.modules.vision.grid_embedder": _torchvision,
    "allennlp.modules.vision.region_detector": _torchvision,
    "allennlp.training.optimizers": _transformers_adamw,
}


class _RepairingLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with _REPAIRS[self.name]():
            super().exec_module(module)


def repaired_spec(name: str, path: Sequence[str] | None) -> ModuleSpec | None:
    """The spec of an AllenNLP module that needs a repair, or None to leave it to Python."""
    spec = PathFinder.find_spec(name, path) if name in _REPAIRS else None
    if spec and spec.origin:
        spec.loader = _RepairingLoader(name, spec.origin)
    return spec
