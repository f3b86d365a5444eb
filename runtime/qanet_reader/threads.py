"""Shares work out among threads. ONNX Runtime lets go of Python's lock while it runs."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_WORKER = "qanet-worker"
# A caller that may lose interest, such as the server, puts an event here and sets it then.
cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return count or 1


def stop_if_cancelled() -> None:
    if (event := cancellation.get()) and event.is_set():
        raise CancelledError


def threaded_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int
) -> Iterator[Result]:
    """`map`. Called from one of its own threads, it starts no more of them."""

    def call(item: Item) -> Result:
        stop_if_cancelled()
        return function(item)

    if min(threads, len(items)) < 2 or threading.current_thread().name.startswith(_WORKER):
        yield from map(call, items)
        return
    with ThreadPoolExecutor(threads, _WORKER, cancellation.set, (cancellation.get(),)) as pool:
        yield from pool.map(call, items)
