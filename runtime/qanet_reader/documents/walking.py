"""Finds the files under some paths."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import rignore

from qanet_reader.documents import exclusions
from qanet_reader.documents.exclusions import Omission, omission_by_format, omission_by_name

_NOT_UTF_8 = re.compile("[\udc80-\udcff]")

Skipped = dict[bytes, Omission]  # By a file's key.


class File(NamedTuple):
    key: bytes  # Which of the paths it is under, and where. A name need not be UTF-8.
    path: str
    stamp: str  # Changes with the content, even if the time of change is set back.
    is_named: bool
    is_included: bool = False  # By a glob.


class Scope(NamedTuple):
    """Which files are wanted."""

    roots: Sequence[str]  # Absolute.
    exclude: Sequence[str] = ()
    ignore: bool = True
    include: Sequence[str] = ()


def walk(scope: Scope, skipped: Skipped) -> Iterator[File]:
    """Each file once. A link is followed only if it stays under one of the paths."""
    seen: set[tuple[int, int]] = set()
    real = tuple(os.path.join(os.path.realpath(root), "") for root in scope.roots)
    named = set(scope.roots)
    # Named files come first, so that they count as named even if a named folder holds them.
    for number, root in sorted(enumerate(scope.roots), key=lambda pair: os.path.isdir(pair[1])):
        waiting = [root]
        tracked = _not_ignored_by_git(root) if scope.ignore and os.path.isdir(root) else None
        while waiting:
            path = waiting.pop()
            below = path[len(root) :].lstrip(os.sep)
            key = os.fsencode(f"{number}/{below}")
            if below and path in named:
                continue
            try:
                status = os.stat(path) if path is root else os.lstat(path)
                if below and (omission := _omission(path, below, status.st_mode, scope, tracked)):
                    skipped[key] = omission
                elif stat.S_ISLNK(status.st_mode):  # What it leads to is found under its own name.
                    if not os.path.join(os.path.realpath(path, strict=True), "").startswith(real):
                        skipped[key] = exclusions.LINKED
                elif not status.st_ino or (status.st_dev, status.st_ino) not in seen:
                    seen.add((status.st_dev, status.st_ino))
                    if stat.S_ISDIR(status.st_mode):
                        names = sorted(os.listdir(path), reverse=True)
                        waiting += [os.path.join(path, name) for name in names]
                    elif stat.S_ISREG(status.st_mode):
                        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                        yield File(key, path, stamp, not below, matches(below, scope.include))
                    else:
                        skipped[key] = exclusions.SPECIAL
            except OSError as error:
                skipped[key] = Omission("unreadable", f"it cannot be read: {error.strerror}.")


def _omission(
    path: str, below: str, mode: int, scope: Scope, tracked: set[str] | None
) -> Omission | None:
    name = os.path.basename(below)
    if name.startswith((".", "~$")):
        return exclusions.HIDDEN
    if matches(below, scope.exclude):
        return exclusions.EXCLUDED
    if scope.ignore and (omission := omission_by_name(name, stat.S_ISDIR(mode))):
        return omission
    if stat.S_ISREG(mode) and not matches(below, scope.include) and omission_by_format(name):
        return exclusions.NOT_A_DOCUMENT
    if tracked is None or below in tracked or _NOT_UTF_8.search(path):  # rignore cannot name those.
        return None
    return exclusions.IGNORED


def matches(below: str, globs: Sequence[str]) -> bool:
    """A glob may begin at any folder of the path, and one for a folder holds for all in it."""
    path = f"/{below.replace(os.sep, '/')}/"
    patterns = (glob.removeprefix("./").removeprefix("**/").strip("/") for glob in globs)
    return any(fnmatchcase(path, f"*/{pattern}/*") for pattern in patterns)


def _not_ignored_by_git(root: str) -> set[str]:
    """Rules above the folder count inside its repository, unless they would hide all of it."""
    folder = Path(root).resolve()
    top = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), folder)
    if top != folder:
        way = {folder, *folder.parents}
        paths = _walked(
            top,
            folder,
            ignore_hidden=False,
            should_exclude_entry=lambda path: path not in way and path.parent in way - {folder},
        )
        if any(not path.startswith(".") and (folder / path).is_file() for path in paths):
            return paths
    return _walked(folder, folder)


def _walked(top: Path, folder: Path, **options: Any) -> set[str]:
    """What is below `folder`, by the rules from `top` down."""
    walker = rignore.walk(
        top,
        read_ignore_files=False,
        read_parents_ignores=False,
        read_global_git_ignore=False,
        require_git=False,
        additional_ignores=[".git/", "node_modules/"],
        **options,
    )
    paths, start = set(), os.path.join(folder, "")
    while True:
        try:
            if (path := str(next(walker))).startswith(start):
                paths.add(path[len(start) :])
        except StopIteration:
            return paths
        except (OSError, ValueError):  # Our own walk deals with these.
            continue
