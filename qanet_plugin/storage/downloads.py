"""Downloads a file once. After that, the server is never asked again."""

import gzip
import json
import logging
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit

import httpx
from allennlp.common import file_utils
from cached_path import resource_to_filename
from filelock import FileLock
from huggingface_hub.file_download import http_get
from tqdm.auto import tqdm

logger = logging.getLogger(__name__)

GLOVE = "https://huggingface.co/stanfordnlp/glove/resolve/main/glove.840B.300d.zip"
# Where else a file is, if its own address fails.
MIRRORS = {GLOVE: ["https://nlp.stanford.edu/data/glove.840B.300d.zip"]}
_NEVER_A_PAGE = (".json", ".jsonl", ".csv", ".txt", ".zip", ".gz", ".bz2", ".xz", ".parquet")


def downloaded(url: str) -> Path:
    """The local copy, in AllenNLP's own cache."""
    if copy := cached_copy(url):
        return copy
    if not url.startswith(("http://", "https://")):
        return Path(file_utils.cached_path(url))
    target = Path(file_utils.CACHE_DIRECTORY, resource_to_filename(url))
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):  # The workers of one run all want it at once.
        if copy := cached_copy(url):
            return copy
        *sources, last = [url, *MIRRORS.get(url, [])]
        for source in sources:
            try:
                return _fetch(source, target)
            except (httpx.HTTPError, OSError) as error:
                logger.warning("%s failed (%s). Trying another copy.", source, error)
        return _fetch(last, target)


def cached_copy(url: str) -> Path | None:
    folder, urls = Path(file_utils.CACHE_DIRECTORY), [url, *MIRRORS.get(url, ())]
    copies = (path for each in urls for path in folder.glob(f"{resource_to_filename(each)}*"))
    whole = (p for p in copies if p.is_file() and p.suffix not in (".json", ".lock", ".tmp"))
    sound = [path for path in whole if not _is_a_stray_page(path, url)]
    return max(sound, key=lambda path: path.stat().st_mtime, default=None)


def _fetch(url: str, target: Path) -> Path:
    """What a cut download has brought stays, and the next one carries on from it."""
    partial = target.with_name(f"{resource_to_filename(url)}.tmp")
    try:
        with partial.open("ab") as file:
            name = url.rsplit("/")[-1]
            http_get(url, file, resume_size=file.tell(), displayed_filename=name, tqdm_class=tqdm)
    except httpx.HTTPError as error:
        if (
            getattr(getattr(error, "response", None), "status_code", None) != 416
        ):  # Nothing is left.
            raise
    if fault := _fault(partial, url):
        partial.unlink()
        raise OSError(f"the server sent {fault}")
    return partial.replace(target)


def _fault(path: Path, url: str) -> str | None:
    if _is_a_stray_page(path, url):
        return "a web page, such as a proxy's login, in place of the file"
    try:
        if _suffix(url) == ".zip":
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() and "a damaged zip file"
        if _suffix(url) == ".gz":
            with gzip.open(path) as stream:
                while stream.read(1 << 20):
                    pass
        if _suffix(url) == ".json":  # It may hold a value on each line.
            json.JSONDecoder().raw_decode(path.read_text("utf-8-sig").lstrip())
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
        return f"a file that is cut off or damaged: {error}"
    return None


def _is_a_stray_page(path: Path, url: str) -> bool:
    with path.open("rb") as file:
        start = file.read(1000).lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    return _suffix(url) in _NEVER_A_PAGE and start.startswith((b"<!", b"<html", b"<?xml", b"<head"))


def _suffix(url: str) -> str:
    return PurePosixPath(urlsplit(url).path).suffix
