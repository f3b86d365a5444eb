"""Makes a served folder's vectors while questions are answered."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress

from qanet_reader.documents.folder import Folder
from qanet_reader.errors import InputError
from qanet_reader.threads import cancellation

_REST = 2.0  # Seconds between two looks for passages that a question has added.


@contextmanager
def making_vectors(folder: Folder) -> Iterator[None]:
    stop, folder.vector_seconds = threading.Event(), 0

    def work() -> None:
        cancellation.set(stop)
        step: Callable[[], object] = folder.refresh
        while not stop.is_set():
            with suppress(InputError, OSError, CancelledError):  # The next question reports it.
                step()
            step = folder.shelf.make_vectors
            stop.wait(_REST)

    (thread := threading.Thread(target=work, daemon=True)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
