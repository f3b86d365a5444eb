"""`answer`: one question, of files, folders or standard input."""

import argparse
import json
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
    folders.add_under_argument(parser)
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
        args.question,
        top_k=args.top_k,
        always_answer=args.always_answer or None,
        under=args.under,
        progress=True,
    )
    folders.report_search(result, args.verbose)
    if args.json:
        print(json.dumps(result))
    else:
        _show(result, args.top_k)


def _show(result: dict[str, Any], top_k: int) -> None:
    if result.get("question_truncated"):
        print("The question is too long, so only its end was read.")
    spans = result["candidates"] if result["answer"] or top_k > 1 else []
    if result["is_sure"]:
        _show_span(spans.pop(0))
    else:
        print("No sure answer." if result["answer"] else "No answer.")
        print("These passages may help:\n" * bool(result["passages"]), end="")
    folders.show_passages(result["passages"])
    if spans:
        print(
            "\nOther guesses:"
            if result["is_sure"]
            else f"\nThe best guess{'es' * bool(spans[1:])}:"
        )
    for span in spans:
        _show_span(span)


def _show_span(span: dict[str, Any]) -> None:
    _, before, answer, after, _ = span["excerpt"]
    if not before + after:  # A sentence, a block of code or a list.
        lines = printable(answer, keep_lines=True)
        print(lines, f"  {folders.place_of(span)}", sep="\n")
    else:
        sentence = printable(f"{before}[{answer}]{after}")
        print(printable(answer), f"  {folders.place_of(span)}: {sentence}", sep="\n")
