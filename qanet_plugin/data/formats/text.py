"""Opens what a config or a command line names: a path, a URL or a `$VARIABLE`."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

from qanet_plugin.errors import plugin_errors
from qanet_plugin.storage.downloads import cached_copy
from qanet_plugin.storage.locations import PathOrStr, expand, local_path
from qanet_reader.files import streams


def name_of(location: PathOrStr) -> str:
    name = expand(location)
    copy = "://" in name and cached_copy(name)
    return f"{name} (cached as {copy})" if copy else streams.name_of(name)


def located(location: PathOrStr) -> PathOrStr:
    return location if location == streams.STANDARD_INPUT else local_path(location)


@contextmanager
def opened(location: PathOrStr) -> Iterator[io.BufferedReader]:
    with plugin_errors(), streams.opened(located(location), name_of(location)) as stream:
        yield stream


@plugin_errors()
def read_text(location: PathOrStr) -> str:
    return streams.read_text(located(location), name_of(location))
