"""`search`: the passages that bear on a question."""

import argparse
import json
import sys

from qanet_reader.api import BaseReader
from qanet_reader.commands import folders
from qanet_reader.documents.results import listed
from qanet_reader.files.streams import STANDARD_INPUT


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("question")
    folders.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print one line of JSON")
    parser.add_argument("--top-k", type=int, default=3, help="how many passages to show")
    folders.add_under_argument(parser)
    folders.add_verbose_argument(parser)


def run(args: argparse.Namespace, reader: BaseReader) -> None:
    folder = folders.folder_of(args, reader, args.files or [STANDARD_INPUT])
    found = folder.find(args.question, top_k=args.top_k, under=args.under, progress=True)
    folders.report_search(found, args.verbose)
    passages = listed(found)
    if args.json:
        print(json.dumps(passages))
    elif passages:
        folders.show_passages(passages)
    else:
        print("No passage is relevant.", file=sys.stderr)
