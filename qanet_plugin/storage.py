"""Where cached files live, and how to write a file so that it is whole or absent."""

import errno
import logging
import os
import re
import shutil
import sys
import tempfile
import uuid
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch

logger = logging.getLogger(__name__)

PARTIAL_FILES = ".*.partial"


def cache_directory() -> Path:
    return Path(os.environ.get("QANET_CACHE") or Path.home() / ".cache" / "qanet-plugin")


@contextmanager
def atomic_write(path: str | os.PathLike) -> Iterator[Path]:
    """Yield a path to write to. Its content reaches `path` only if the block completes.

    A link stays a link, a file keeps its mode, and a pipe or a device is written to.
    """
    if is_stream(path):
        with tempfile.TemporaryDirectory() as folder, _named(path, folder):
            yield (partial := Path(folder, "output"))
            with partial.open("rb") as content, open_stream(path) as stream:
                shutil.copyfileobj(content, stream)
        return
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(PARTIAL_FILES.replace("*", uuid.uuid4().hex))
    with _named(path, partial):
        try:
            if old := target.exists() and target.stat():
                target.open("ab").close()  # It fails for a folder, or a file that is protected.
            partial.touch(0o600 if old else 0o666)
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            if old:
                with suppress(
                    PermissionError, AttributeError
                ):  # Only root may, and not on Windows.
                    os.chown(partial, old.st_uid, old.st_gid)
                partial.chmod(old.st_mode)
            partial.replace(target)
        finally:
            with suppress(OSError):
                partial.unlink()


def cached_arrays(name: str, compute: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """What `compute` gives, from the cache if it is there and whole."""
    path = cache_directory() / f"{name}.npz"
    try:
        with path.open("rb") as file, np.load(file) as stored:  # The zip format has checksums.
            return dict(stored)
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        logger.info("Making %s", path)
    arrays = compute()
    try:
        with atomic_write(path) as partial, partial.open("wb") as output:
            np.savez(output, allow_pickle=False, **arrays)
    except OSError as error:
        logger.warning("Nothing was cached (%s). Set QANET_CACHE to another folder.", error)
    return arrays


def is_stream(path: str | os.PathLike) -> bool:
    """Whether it is a pipe, a device or an open file, which no other file may take the place of."""
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_special or bool(re.match("/dev/(std(out|err)$|fd/)|/proc/", os.path.abspath(path)))


def open_stream(path: str | os.PathLike) -> BinaryIO:
    for number, ours in ((1, sys.stdout), (2, sys.stderr)):
        # Opened anew, a redirected output would have a position of its own.
        if os.path.samestat(os.stat(path), os.fstat(number)):
            ours.flush()
            return os.fdopen(os.dup(number), "wb")
    return open(path, "ab")


def save_tensors(state: Any, path: str | os.PathLike) -> None:
    with atomic_write(path) as partial:
        try:
            torch.save(state, partial)
        except RuntimeError as error:  # PyTorch's writer drops the system's own reason.
            if not re.search("unexpected pos|failed writing|iostream error", str(error)):
                raise
            raise OSError(errno.ENOSPC, "The write failed. Is the disk full?") from error


@contextmanager
def _named(path: str | os.PathLike, partial: str | os.PathLike) -> Iterator[None]:
    """An error names the file that the user knows, and not the partial one."""
    try:
        yield
    except OSError as error:
        if error.errno and str(error.filename or partial).startswith(str(partial)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
