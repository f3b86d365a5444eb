"""Finds the files under some paths."""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import rignore

from qanet_reader.documents.exclusions import exclusion_by_name

_NOT_UTF_8 = re.compile("[\udc80-\udcff]")


class File(NamedTuple):
    key: bytes  # Which of the paths it is under, and where. A name need not be UTF-8.
    path: str
    stamp: str  # Changes with the content, even if the time of change is set back.
    is_named: bool


class Scope(NamedTuple):
    """Which files are wanted."""

    roots: Sequence[str]  # Absolute.
    exclude: Sequence[str] = ()
    ignore: bool = True


@dataclass
class Skipped:
    counts: Counter[str] = field(default_factory=Counter)
    causes: dict[bytes, str] = field(default_factory=dict)  # For what could not be read, by key.


def walk(scope: Scope, skipped: Skipped) -> Iterator[File]:
    """Each file once. A link is followed only if it stays under one of the paths."""
    seen: set[tuple[int, int]] = set()
    real = tuple(os.path.join(os.path.realpath(root), "") for root in scope.roots)
    # Named files come first, so that they count as named even if a named folder holds them.
    for number, root in sorted(enumerate(scope.roots), key=lambda pair: os.path.isdir(pair[1])):
        waiting, tracked = [root], _not_ignored_by_git(root) if scope.ignore else None
        while waiting:
            path = waiting.pop()
            below = path[len(root) :].lstrip(os.sep)
            key = os.fsencode(f"{number}/{below}")
            try:
                status = os.stat(path) if path is root else os.lstat(path)
                is_folder = stat.S_ISDIR(status.st_mode)
                if below and (kind := _exclusion(path, below, is_folder, scope, tracked)):
                    skipped.counts[kind] += 1
                elif stat.S_ISLNK(status.st_mode):  # What it leads to is found under its own name.
                    if not os.path.join(os.path.realpath(path, strict=True), "").startswith(real):
                        skipped.counts["linked from outside"] += 1
                elif not status.st_ino or (status.st_dev, status.st_ino) not in seen:
                    seen.add((status.st_dev, status.st_ino))
                    if is_folder:
                        names = sorted(os.listdir(path), reverse=True)
                        waiting += [os.path.join(path, name) for name in names]
                    elif stat.S_ISREG(status.st_mode):
                        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                        yield File(key, path, stamp, is_named=not below)
                    else:
                        skipped.counts["binary"] += 1
            except OSError as error:
                skipped.counts["unreadable"] += 1
                skipped.causes[key] = f"it cannot be read: {error.strerror}."


def _exclusion(
    path: str, below: str, is_folder: bool, scope: Scope, tracked: set[str] | None
) -> str | None:
    name = os.path.basename(below)
    if name.startswith((".", "~$")):
        return "hidden"
    if any(_matches(below.replace(os.sep, "/"), pattern) for pattern in scope.exclude):
        return "excluded"
    if tracked is None:
        return None
    is_tracked = below in tracked or _NOT_UTF_8.search(path)  # rignore cannot name those.
    return exclusion_by_name(name, is_folder) or (None if is_tracked else "ignored")


def _matches(path: str, pattern: str) -> bool:
    """The pattern may begin at any folder of the path."""
    pattern = pattern.removeprefix("./").removeprefix("**/").strip("/")
    return fnmatchcase(path, pattern) or fnmatchcase(path, f"*/{pattern}")


def _not_ignored_by_git(root: str) -> set[str]:
    walker = rignore.walk(
        Path(root),
        read_ignore_files=False,
        read_global_git_ignore=False,
        require_git=False,
        additional_ignores=["node_modules/"],
    )
    paths, start = set(), len(str(Path(root)))
    while True:
        try:
            paths.add(str(next(walker))[start:].lstrip(os.sep))
        except StopIteration:
            return paths
        except (OSError, ValueError):  # Our own walk deals with these.
            continue
