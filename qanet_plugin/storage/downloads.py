"""Downloads a file once. After that, the server is never asked again."""

import logging
from pathlib import Path

import requests
from allennlp.common import file_utils
from cached_path import resource_to_filename
from filelock import FileLock
from tqdm.auto import tqdm

from qanet_reader.files.writing import atomic_write

logger = logging.getLogger(__name__)

GLOVE = "https://huggingface.co/stanfordnlp/glove/resolve/main/glove.840B.300d.zip"
# Where else a file is, if its own address fails.
MIRRORS = {GLOVE: ["https://nlp.stanford.edu/data/glove.840B.300d.zip"]}
TIMEOUT = 30  # Seconds without a byte.


def downloaded(url: str) -> Path:
    """The local copy, in AllenNLP's own cache."""
    urls = [url, *MIRRORS.get(url, ())]
    if copy := cached_copy(url):
        return copy
    if not url.startswith(("http://", "https://")):
        return Path(file_utils.cached_path(url))
    target = Path(file_utils.CACHE_DIRECTORY, resource_to_filename(url))
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):  # The workers of one run all want it at once.
        if copy := cached_copy(url):
            return copy
        for source in urls[:-1]:
            try:
                return _fetch(source, target)
            except requests.RequestException as error:
                logger.warning("%s failed (%s). Trying another copy.", source, error)
        return _fetch(urls[-1], target)


def cached_copy(url: str) -> Path | None:
    folder, urls = Path(file_utils.CACHE_DIRECTORY), [url, *MIRRORS.get(url, ())]
    copies = (path for each in urls for path in folder.glob(f"{resource_to_filename(each)}*"))
    whole = [p for p in copies if p.is_file() and p.suffix not in (".json", ".lock", ".tmp")]
    return max(whole, key=lambda path: path.stat().st_mtime, default=None)


def _fetch(url: str, target: Path) -> Path:
    with requests.get(url, stream=True, timeout=TIMEOUT) as response:
        response.raise_for_status()
        size, name = int(response.headers.get("Content-Length", 0)) or None, url.rsplit("/")[-1]
        with (
            atomic_write(target) as partial,
            partial.open("wb") as file,
            tqdm(desc=name, total=size, unit="B", unit_scale=True) as bar,
        ):
            for chunk in response.iter_content(1 << 20):
                bar.update(file.write(chunk))
    return target
