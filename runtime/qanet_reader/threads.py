"""Shares work out among threads. ONNX Runtime lets go of Python's lock while it runs."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_WORKER = "qanet-worker"


def threaded_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Iterator[Result]:
    """`map`. Called from one of its own threads, it starts no more of them."""
    if min(threads, len(items)) < 2 or threading.current_thread().name.startswith(_WORKER):
        yield from map(function, items)
        return
    with ThreadPoolExecutor(threads, _WORKER) as pool:
        yield from pool.map(function, items)
