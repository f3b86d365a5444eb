"""Prints an even sample of paragraphs from text files and from folders of HTML manuals.

python -m recipes.paragraphs prose/news.txt.gz manuals/usr/share/doc/sqlite3 > paragraphs.txt
"""

import argparse
import random
from collections.abc import Iterator
from pathlib import Path

from bs4 import BeautifulSoup, SoupStrainer

from qanet_plugin.data.formats.text import read_text
from recipes.sources import HELD_OUT

_PAGES = 120  # From each manual.


def paragraphs(source: Path, chooser: random.Random) -> Iterator[str]:
    if not source.is_dir():
        yield from read_text(source).splitlines()
        return
    pages = [page for page in sorted(source.rglob("*.html")) if page.stat().st_size < 150_000]
    for page in chooser.sample(pages, min(_PAGES, len(pages))):
        soup = BeautifulSoup(page.read_bytes(), "html.parser", parse_only=SoupStrainer("p"))
        yield from (" ".join(paragraph.get_text().split()) for paragraph in soup.find_all("p"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path)
    parser.add_argument("--each", type=int, default=700, help="paragraphs from each source")
    args = parser.parse_args()
    chooser = random.Random(0)
    for source in args.sources:
        distinct = set(paragraphs(source, chooser))
        fit = sorted(p for p in distinct if 20 <= len(p.split()) <= 120 and not HELD_OUT.search(p))
        print(*chooser.sample(fit, min(args.each, len(fit))), sep="\n")


if __name__ == "__main__":
    main()
