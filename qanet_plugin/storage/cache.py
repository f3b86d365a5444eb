"""Keeps arrays that took long to make."""

import logging
import zipfile
from collections.abc import Callable

import numpy as np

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
