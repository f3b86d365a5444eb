"""`index` makes the index of files and folders. `indexes` lists or deletes them."""

import argparse

from qanet_reader.api import BaseReader
from qanet_reader.commands import folders
from qanet_reader.documents.index_files import index_files
from qanet_reader.text.cleaning import printable


def make(args: argparse.Namespace, reader: BaseReader) -> None:
    folder = folders.folder_of(args, reader, args.files)
    folders.report_skipped(folder.left_out(progress=True), args.verbose)
    if not folder.index.is_kept:
        print("No index is kept of so little text: each question reads it anew.")
        return
    folder.shelf.make_vectors(progress=True)
    (count,) = folder.index.database.execute("SELECT passages FROM total").fetchone()
    print(f"The index has {count:,} passages, and is up to date.")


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
