"""`allennlp train` for our models: it keeps its inputs, and recovers from a kill at any moment."""

import argparse
import errno
import logging
import os
import shutil
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from allennlp.commands.train import train_model
from allennlp.common import Params
from allennlp.modules.token_embedders.embedding import parse_embeddings_file_uri
from allennlp.training.util import make_vocab_from_params
from overrides import overrides

from qanet_plugin.archives.contents import CONFIG_NAME, stored_config
from qanet_plugin.archives.known_keys import check_keys, overridden
from qanet_plugin.data.scores import is_score_file
from qanet_plugin.devices import check_device, first_device
from qanet_plugin.errors import InputError
from qanet_plugin.storage.locations import existing, expand
from qanet_plugin.training.progress import short_terminal_log
from qanet_reader.files.writing import PARTIAL_FILES, atomic_write

_NAMES = ("type", "datasets_for_vocab_creation", "include_in_archive")  # Keys that hold no path.


class _Config(Params):
    @overrides(check_signature=False)
    def to_file(self, params_file: str) -> None:
        with atomic_write(params_file) as partial:
            super().to_file(str(partial))


def checked_config(path: str, overrides: str) -> dict[str, Any]:
    check_keys(config := overridden(Params.from_file(path).params, overrides))
    return config


@short_terminal_log()
def run(args: argparse.Namespace) -> None:
    folder, recover, force = Path(args.serialization_dir), args.recover, args.force
    config = _Config(overridden(Params.from_file(args.param_path).params, args.overrides))
    # A stopped run goes on with the keys that it began with, and AllenNLP refuses any others.
    if not (recover and stored_config(folder)):
        check_keys(config.params)
    _shuffle_by_default(config.params)
    _check_devices(config.params)
    if force and not recover:
        refuse_to_delete(folder, args.param_path, config.params)
        if _emptied_but_for_scores(folder):  # AllenNLP takes only an empty folder for a new run.
            config.to_file(str(folder / CONFIG_NAME))
            recover, force = True, False
    if recover and not force:
        recover = _prepare_recovery(folder, config)
    with _logs_fail_briefly():
        train_model(
            config,
            folder,
            recover=recover,
            force=force,
            node_rank=args.node_rank,
            include_package=args.include_package,
            dry_run=args.dry_run,
            file_friendly_logging=args.file_friendly_logging,
        )


@contextmanager
def _logs_fail_briefly() -> Iterator[None]:
    """On a full disk each log line would give a traceback, and TensorBoard's thread would hang."""
    before = logging.raiseExceptions, threading.excepthook

    def stop(failure: threading.ExceptHookArgs) -> None:
        if getattr(failure.exc_value, "errno", None) not in (
            errno.ENOSPC,
            errno.EDQUOT,
            errno.EFBIG,
        ):
            before[1](failure)
            return
        print(f"allennlp: error: {failure.exc_value}", file=sys.stderr, flush=True)
        os._exit(1)

    logging.raiseExceptions, threading.excepthook = False, stop
    try:
        yield
    finally:
        logging.raiseExceptions, threading.excepthook = before


def _check_devices(config: dict[str, Any]) -> None:
    """Workers check their own, since a GPU in exclusive mode takes only one process."""
    device = config.get("trainer", {}).get("cuda_device")
    if not config.get("distributed"):
        check_device(device if isinstance(device, int) else first_device())


def _inputs(node: Any) -> Iterator[str]:
    """Any text of a config may be a path, whoever's component reads it."""
    if isinstance(node, dict):
        node = [child for key, child in node.items() if key not in _NAMES]
    if isinstance(node, list):
        for child in node:
            yield from _inputs(child)
    elif isinstance(node, str):
        with suppress(InputError):  # An unset variable is reported where it is used.
            yield expand(parse_embeddings_file_uri(node).main_file_uri)


def refuse_to_delete(folder: Path, config_file: str, config: dict[str, Any]) -> None:
    for path in existing([config_file, *_inputs(config)]):
        places = (path.resolve(), path.parent.resolve() / path.name)  # A link is an input too.
        if any(p.is_relative_to(folder.resolve()) for p in places) and not is_score_file(path):
            raise InputError(
                f"{folder}: --force would delete the input {path}. Name another folder."
            )


def _emptied_but_for_scores(folder: Path) -> bool:
    """A teacher's scores took hours. False, with nothing deleted, if there are none."""
    scores = [path for path in folder.rglob("*") if is_score_file(path)]
    kept = {k for path in scores for k in (path, Path(f"{path}-journal"), *path.parents)}
    for path in sorted(set(folder.rglob("*")) - kept, reverse=True) if scores else ():
        path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
    return bool(scores)


def _shuffle_by_default(config: dict[str, Any]) -> None:
    """Our trainer sees to this itself. AllenNLP's would read the file in order, every epoch."""
    loader, reader = config.get("data_loader", {}), config.get("dataset_reader", {})
    is_ours = config.get("trainer", {}).get("type") == "recoverable"
    if loader.get("type") == "squad_v2" and not (is_ours or reader.get("training")):
        loader.setdefault("shuffle", True)


def _prepare_recovery(folder: Path, config: Params) -> bool:
    """Make the run's folder fit the config where they may differ. False if nothing is saved yet."""
    for leftover in folder.glob(PARTIAL_FILES):
        leftover.unlink(missing_ok=True)
    if not folder.exists() or not os.listdir(folder):
        return False
    with suppress(FileNotFoundError):
        if not (folder / CONFIG_NAME).stat().st_size:  # Stock AllenNLP was killed as it wrote this.
            config.to_file(str(folder / CONFIG_NAME))
    if not (stored := stored_config(folder)):
        if (folder / CONFIG_NAME).exists():
            raise InputError(
                f"{folder / CONFIG_NAME}: this is not a config. Restore it, or empty it."
            )
        return True

    for name in ("dataset_reader", "validation_dataset_reader"):
        if "text_version" not in stored.get(name, {}):  # A run keeps the text that it began with.
            config.params.get(name, {}).pop("text_version", None)
    _shuffle_by_default(stored)
    # AllenNLP refuses to recover if the config differs at all, even just to train for longer.
    trainer = config.params.get("trainer", {})
    if trainer.get("type") == "recoverable" and "num_epochs" in trainer and "trainer" in stored:
        stored["trainer"]["num_epochs"] = trainer["num_epochs"]
    if stored == config.params:
        config.to_file(str(folder / CONFIG_NAME))
        if "distributed" in stored and not any(folder.glob("*.th")):
            shutil.rmtree(folder / "vocabulary", ignore_errors=True)
            make_vocab_from_params(config.duplicate(), folder)  # The workers expect to find it.
    return True
