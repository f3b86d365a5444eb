"""Cuts unlabelled prose and manuals into passages."""

import io
import random
import re
from collections.abc import Iterator
from pathlib import Path

from qanet_plugin.data.formats.text import read_text
from qanet_reader.documents import html
from qanet_reader.documents.passages import passages

_PLAIN_WORD = re.compile(r" [a-z]{2,}\b")


def prose(file: Path) -> Iterator[str]:
    """A file's lines, with short ones joined, so that most are as long as SQuAD's paragraphs."""
    chooser, text = random.Random(0), ""
    for line in read_text(file).splitlines():
        text = f"{text} {line}".strip()
        if len(text) >= chooser.choice((200, 500, 500, 500)):
            yield text
            text = ""


def manual(folder: Path, count: int) -> list[str]:
    """Passages of HTML pages as `qanet answer` cuts them, with their headings, lists and code."""
    pages = [page for page in sorted(folder.rglob("*.html")) if page.stat().st_size < 150_000]
    found: list[str] = []
    for page in random.Random(0).sample(pages, len(pages)):
        texts = [own.text for own in passages(html.read(io.BytesIO(page.read_bytes()), page.name))]
        found += [text for text in texts if len(_PLAIN_WORD.findall(text)) > len(text) / 11][:12]
        if len(found) >= count:
            break
    return found
