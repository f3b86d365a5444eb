"""`indexes`: lists the indexes of files and folders, or deletes them."""

import argparse

from qanet_reader.documents.index_files import index_files
from qanet_reader.text.cleaning import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", action="store_true", help="delete them all")


def run(args: argparse.Namespace) -> None:
    indexes = list(index_files())
    for index in indexes:
        line = f"{index.size() / 2**20:8.2f} MiB  {printable(', '.join(index.roots()))}"
        if args.clear:
            index.delete()
        print(
            f"Deleted {line.lstrip()}" if args.clear else f"{line}  ({printable(str(index.path))})"
        )
    if not indexes:
        print("There are no indexes.")
