"""Finds the files under some paths."""

import os
import stat
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class File(NamedTuple):
    key: bytes  # Which of the paths it is under, and where. A name need not be UTF-8.
    path: str
    stamp: str  # Changes with the content, even if the time of change is set back.


def walk(roots: Sequence[str], skipped: Counter[str]) -> Iterator[File]:
    """Each file once. A link is followed only if it stays under one of the paths."""
    seen: set[tuple[int, int]] = set()
    real = tuple(os.path.join(os.path.realpath(root), "") for root in roots)
    for number, root in enumerate(roots):
        waiting = [root]
        while waiting:
            path = waiting.pop()
            try:
                status = os.stat(path) if path is root else os.lstat(path)
                if stat.S_ISLNK(status.st_mode):
                    if not os.path.join(os.path.realpath(path, strict=True), "").startswith(real):
                        skipped["linked from outside"] += 1
                    continue  # What it leads to is found under its own name.
                if status.st_ino and (identity := (status.st_dev, status.st_ino)) in seen:
                    continue
                if status.st_ino:
                    seen.add(identity)
                if stat.S_ISDIR(status.st_mode):
                    names = sorted(os.listdir(path), reverse=True)
                    shown = [name for name in names if not name.startswith((".", "~$"))]
                    skipped["hidden"] += len(names) - len(shown)
                    waiting += [os.path.join(path, name) for name in shown]
                elif stat.S_ISREG(status.st_mode):
                    below = path[len(root) :].lstrip(os.sep)
                    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                    yield File(os.fsencode(f"{number}/{below}"), path, stamp)
                else:
                    skipped["binary"] += 1
            except OSError:
                skipped["unreadable"] += 1
