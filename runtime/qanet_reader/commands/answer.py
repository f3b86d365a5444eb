"""`answer`: one question, of files, folders or standard input."""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any

from qanet_reader.api import BaseReader
from qanet_reader.commands import folders
from qanet_reader.files.streams import STANDARD_INPUT, PathOrStr
from qanet_reader.text.cleaning import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question")
    folders.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one line of JSON")
    parser.add_argument("--top-k", type=int, default=1, help="how many separate spans to show")
    parser.add_argument("--always-answer", action="store_true", help="never decline")
    folders.add_verbose_argument(parser)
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
    paths = [find(name) for name in args.files or [STANDARD_INPUT]]
    result = folders.folder_of(args, load(), paths).answer(
        args.question, top_k=args.top_k, always_answer=args.always_answer or None, progress=True
    )
    folders.report_skipped(result, args.verbose)
    if not result["candidates"]:
        print("No text there has any of the question's words.", file=sys.stderr)
    if args.json:
        print(json.dumps(result))
    else:
        _show(result, args.top_k)


def _show(result: dict[str, Any], top_k: int) -> None:
    if result.get("question_truncated"):
        print("The question is too long, so only its end was read.")
    spans = result["candidates"] if result["answer"] or top_k > 1 else []
    if not result["answer"]:
        print(f"No answer (probability {result['no_answer_probability']:.2f}).")
        print("The best guesses:\n" * bool(spans), end="")
    for span in spans:
        _, before, answer, after, _ = span["excerpt"]
        print(f"{printable(answer)} (probability {span['score']:.2f})")
        print(f"  {folders.place_of(span)}: {printable(f'{before}[{answer}]{after}')}")
    if result["passages"] and not result["answer"]:
        print("These passages may help:")
    folders.show_passages(result["passages"])
