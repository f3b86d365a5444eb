"""Where cached files live, and how to write a file so that it is whole or absent."""

import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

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


@contextmanager
def _named(path: str | os.PathLike, partial: str | os.PathLike) -> Iterator[None]:
    """An error names the file that the user knows, and not the partial one."""
    try:
        yield
    except OSError as error:
        if error.errno and str(error.filename or partial).startswith(str(partial)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
