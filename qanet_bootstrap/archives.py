"""Unpacks model archives in place of AllenNLP's unfiltered `tarfile.extractall`."""

import gzip
import os
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike

from allennlp.common.checks import ConfigurationError


class ArchiveError(ConfigurationError):
    """A model archive is damaged or unsafe."""


@contextmanager
def extracted_archive(resolved_archive_file: str | PathLike, cleanup: bool = True) -> Iterator[str]:
    """Yield a temporary folder that holds the archive's files. Nothing is written outside it."""
    folder = tempfile.mkdtemp()
    try:
        _extract(resolved_archive_file, folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    try:
        yield folder
    finally:
        if cleanup:
            shutil.rmtree(folder, ignore_errors=True)


def size_limit(path: str | PathLike) -> int:
    """The most bytes that an archive may unpack to. Weights shrink to a tenth at the very best."""
    return max(2**30, 100 * os.path.getsize(path))


def _extract(path: str | PathLike, folder: str) -> None:
    limit, total = size_limit(path), 0

    def count(size: int) -> None:
        nonlocal total
        if (total := total + size) > limit:
            raise ArchiveError(f"{path}: this archive unpacks to over {limit:,} bytes, the limit.")

    def checked(member: tarfile.TarInfo, target: str) -> tarfile.TarInfo:
        count(member.size)
        return tarfile.data_filter(member, target)

    try:
        with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            archive.extractall(folder, filter=checked)
            while rest := stream.read(1 << 20):  # gzip checks its checksum only at the very end.
                count(len(rest))
    except tarfile.FilterError as error:
        raise ArchiveError(f"{path}: this archive is unsafe to unpack: {error}.") from None
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ArchiveError(
            f"{path}: this archive is cut off, damaged or not a model.tar.gz ({error}). "
            "Copy or download it again."
        ) from None
