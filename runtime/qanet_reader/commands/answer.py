"""`answer`: one question, of files, folders or standard input."""

import argparse
import json
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

from qanet_reader.api import BaseReader
from qanet_reader.documents.document import Document
from qanet_reader.documents.folder import Folder
from qanet_reader.documents.formats import read_document
from qanet_reader.documents.places import placed
from qanet_reader.errors import InputError
from qanet_reader.files.streams import STANDARD_INPUT, PathOrStr, name_of
from qanet_reader.text.cleaning import printable
from qanet_reader.text.requests import MAX_CHARACTERS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question")
    parser.add_argument(
        "files",
        nargs="*",
        metavar="PATH",
        help="folders, and text, Markdown, HTML, PDF or DOCX files; or standard input, as -",
    )
    parser.add_argument("--json", action="store_true", help="print one line of JSON")
    parser.add_argument("--top-k", type=int, default=1, help="how many separate spans to show")
    parser.add_argument("--always-answer", action="store_true", help="never decline")
    parser.add_argument("--verbose", action="store_true", help="say why each file was unreadable")
    add_threshold_argument(parser)


def add_threshold_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold", type=float, help='decline above this probability of "no answer"'
    )


def overrides(args: argparse.Namespace) -> dict[str, Any]:
    return {} if args.threshold is None else {"model.threshold": args.threshold}


def run(
    args: argparse.Namespace,
    load: Callable[[], BaseReader],
    find: Callable[[PathOrStr], PathOrStr],
) -> None:
    """Files alone are read whole. With a folder among the paths, all are searched."""
    paths = {name: find(name) for name in args.files or [STANDARD_INPUT]}
    logging.getLogger("qanet_reader").setLevel(logging.INFO if args.verbose else logging.WARNING)
    options = {"top_k": args.top_k, "always_answer": args.always_answer or None, "distinct": True}
    if any(map(os.path.isdir, paths.values())):
        if STANDARD_INPUT in paths:
            raise InputError("Standard input cannot be searched together with a folder.")
        result = Folder(load(), *paths.values()).answer(args.question, progress=True, **options)
        if skipped := result["skipped"]:
            counts = ", ".join(f"{count} {kind}" for kind, count in sorted(skipped.items()))
            hint = " --verbose says why." * ("unreadable" in skipped and not args.verbose)
            print(f"Skipped: {counts}.{hint}", file=sys.stderr)
        if not result["candidates"]:
            print("No text there has any of the question's words.", file=sys.stderr)
    else:
        documents, reader = _read(paths), load()
        prediction = reader.answer(
            args.question, [document.text for document in documents], **options
        )
        result = placed(prediction, documents)
    if args.json:
        print(json.dumps(result))
    else:
        _show(result, args.top_k)


def _read(paths: dict[str, PathOrStr]) -> list[Document]:
    documents, size = [], 0
    for name, path in paths.items():
        documents.append(read_document(path, name_of(name))._replace(name=name))
        if (size := size + len(documents[-1].text)) > MAX_CHARACTERS:
            raise InputError(
                f"{name}: the text passes the limit of {MAX_CHARACTERS:,} characters. Name the "
                "files' folder, which is searched."
            )
    return documents


def _show(result: dict[str, Any], top_k: int) -> None:
    if result.get("question_truncated"):
        print("The question is too long, so only its end was read.")
    if not result["answer"]:
        print(f"No answer (probability {result['no_answer_probability']:.2f}).")
        if top_k == 1 or not result["candidates"]:
            return
        print("The best guesses:")
    for span in result["candidates"]:
        _, before, answer, after, _ = span["excerpt"]
        unit = next(unit for unit in ("line", "page", "paragraph") if span[unit])
        place = f":{span[unit]}" if unit == "line" else f", {unit} {span[unit]}"
        print(f"{printable(answer)} (probability {span['score']:.2f})")
        print(f"  {printable(span['file'])}{place}: {printable(f'{before}[{answer}]{after}')}")
