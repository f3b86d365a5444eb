"""Arrays in the cache, and tensors in a file that is whole or absent."""

import errno
import logging
import os
import re
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from qanet_reader.files.writing import atomic_write, cache_directory

logger = logging.getLogger(__name__)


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


def save_tensors(state: Any, path: str | os.PathLike) -> None:
    with atomic_write(path) as partial:
        try:
            torch.save(state, partial)
        except RuntimeError as error:  # PyTorch's writer drops the system's own reason.
            if not re.search("unexpected pos|failed writing|iostream error", str(error)):
                raise
            raise OSError(errno.ENOSPC, "The write failed. Is the disk full?") from error
