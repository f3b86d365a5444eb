"""What the commands that take files and folders share."""

import argparse
import sys
import textwrap
from collections.abc import Iterable
from typing import Any

from qanet_reader.api import BaseReader
from qanet_reader.documents.folder import Folder
from qanet_reader.files.streams import PathOrStr
from qanet_reader.text.cleaning import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="PATH", help="files and folders; - is standard input"
    )
    parser.add_argument(
        "--include",
        action="append",
        default=[],
        metavar="GLOB",
        help="besides documents, read what matches, such as '*.py'",
    )
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="GLOB", help="leave out what matches"
    )
    parser.add_argument(
        "--no-ignore",
        action="store_true",
        help="also read what .gitignore names, dependencies, backups and credentials",
    )


def folder_of(args: argparse.Namespace, reader: BaseReader, paths: Iterable[PathOrStr]) -> Folder:
    return Folder(
        reader, *paths, include=args.include, exclude=args.exclude, ignore=not args.no_ignore
    )


def add_verbose_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--verbose", action="store_true", help="name each file that is left out, and say why"
    )


def add_under_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--under", metavar="PATH", help="only files below a path, or of a glob")


def report_search(result: dict[str, Any], verbose: bool) -> None:
    report_skipped(result, verbose)
    if pairs := [f'"{near}" for "{word}"' for word, near in result["near_spellings"].items()]:
        print(f"Searched for {', '.join(pairs)}.", file=sys.stderr)
    if share := result["by_words_alone"]:
        print(
            f"{max(share, 0.01):.0%} of the text was searched by words alone. "
            "`qanet index PATH` makes a folder's remaining vectors.",
            file=sys.stderr,
        )


def report_skipped(result: dict[str, Any], verbose: bool) -> None:
    for skipped in result["skipped_files"] if verbose else ():
        print(printable(f"Skipped {skipped['file']}: {skipped['cause']}"), file=sys.stderr)
    if counts := result["skipped"]:
        kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
        print(f"Skipped: {kinds}.{'' if verbose else ' --verbose says why.'}", file=sys.stderr)


def place_of(item: dict[str, Any]) -> str:
    unit = next(unit for unit in ("line", "page", "paragraph") if item[unit])
    return printable(item["file"]) + (
        f":{item[unit]}" if unit == "line" else f", {unit} {item[unit]}"
    )


def show_passages(passages: list[dict[str, Any]]) -> None:
    for passage in passages:
        trail = printable(" > ".join(passage["headings"]))
        print(f"\n{place_of(passage)}  {trail}".rstrip())
        first, _, rest = passage["text"].partition("\n")
        is_heading = rest.strip() and " ".join(first.split()) in "".join(passage["headings"][-1:])
        _show_text(rest if is_heading else f"{first}\n{textwrap.dedent(rest)}")
        if copies := ", ".join(map(place_of, passage["also_in"])):
            print(f"  (also in {copies})")


def _show_text(text: str) -> None:
    lines = textwrap.dedent(printable(text, keep_lines=True).expandtabs()).splitlines()
    settings: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
    for line in filter(str.strip, lines):
        print(textwrap.fill(line, 100, initial_indent="  ", subsequent_indent="  ", **settings))
