"""Opens the zip files that Office, OpenDocument and EPUB files are."""

import io
import zipfile

from qanet_reader.documents.limits import MAX_BYTES
from qanet_reader.errors import InputError


def open_package(content: bytes, name: str) -> zipfile.ZipFile:
    package = zipfile.ZipFile(io.BytesIO(content))
    if sum(entry.file_size for entry in package.infolist()) > MAX_BYTES:
        raise InputError(f"{name}: it unpacks to over {MAX_BYTES:,} bytes, which is the limit.")
    return package
