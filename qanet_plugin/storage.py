"""Where cached files live, and how to write a file so that it is whole or absent."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PARTIAL_FILES = ".*.partial"


def cache_directory() -> Path:
    return Path(os.environ.get("QANET_CACHE") or Path.home() / ".cache" / "qanet-plugin")


@contextmanager
def atomic_write(path: str | os.PathLike) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` only if the block completes."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(PARTIAL_FILES.replace("*", uuid.uuid4().hex))
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
