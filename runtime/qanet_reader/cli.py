"""The `qanet` command."""

import argparse
import logging
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec

from qanet_reader import __version__
from qanet_reader.commands import answer, folders, indexes, predict, search
from qanet_reader.commands.reporting import report_errors
from qanet_reader.errors import InputError
from qanet_reader.files.streams import STANDARD_INPUT, existing_path
from qanet_reader.reader import DEFAULT_MODEL, Reader


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    parser = argparse.ArgumentParser("qanet", description="Answers questions from your documents.")
    parser.add_argument("--version", action="version", version=f"qanet {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    summaries = {
        "answer": "Answer a question from files and folders, or say that they hold no answer.",
        "search": "Show the passages of files and folders that bear on a question.",
        "index": "Index files and folders to the end, so that all of them is searched by meaning.",
        "indexes": "List the indexes that are kept of files and folders, or delete them.",
        "predict": "Answer each request of a file.",
        "serve": "Answer questions over HTTP, and on a page.",
        "mcp": "Give an assistant files and folders, by the Model Context Protocol.",
    }
    parsers = {
        name: commands.add_parser(name, help=s, description=s) for name, s in summaries.items()
    }
    answer.add_arguments(parsers["answer"])
    predict.add_arguments(parsers["predict"])
    search.add_arguments(parsers["search"])
    indexes.add_arguments(parsers["indexes"])
    for name in ("index", "serve", "mcp"):
        folders.add_arguments(parsers[name])
    folders.add_verbose_argument(parsers["index"])
    parsers["serve"].add_argument("--host", default="127.0.0.1", help="0.0.0.0 lets anyone ask")
    parsers["serve"].add_argument("--port", type=int, default=8000, help="0 for any free one")
    for name in ("predict", "serve", "mcp"):
        answer.add_threshold_argument(parsers[name])
    for name in ("answer", "search", "predict", "serve", "mcp"):
        parsers[name].add_argument(
            "--model",
            default=DEFAULT_MODEL,
            help="qanet-distilled, or a file from `allennlp export-onnx`",
        )
    return parser, parsers


def _run(command: str, args: argparse.Namespace) -> None:
    def load() -> Reader:
        return Reader.load(
            args.model, overrides=answer.overrides(args) if "threshold" in args else {}
        )

    if command == "answer":
        answer.run(args, load, existing_path)
    elif command == "search":
        search.run(args, load())
    elif command == "index":
        indexes.make(args, Reader.load())
    elif command == "mcp":
        _serve_assistants(args, load)
    elif command == "indexes":
        indexes.run(args)
    elif command == "predict":
        predict.run(args, load())
    else:
        from qanet_reader.server.serving import serve  # Its framework takes long to import.

        reader = load()
        folder = folders.folder_of(args, reader, args.files) if args.files else None
        serve(reader, folder, args.host, args.port)


def _serve_assistants(args: argparse.Namespace, load: Callable[[], Reader]) -> None:
    if find_spec("mcp") is None:
        raise InputError("this needs the package mcp, which is the `mcp` extra.")
    if STANDARD_INPUT in args.files:
        raise InputError("standard input is the assistant's. Name files and folders.")
    from qanet_reader.server.assistants import serve

    serve(folders.folder_of(args, load(), args.files))


def main(arguments: Sequence[str] | None = None) -> None:
    parser, commands = _parsers()
    command, *rest = (sys.argv[1:] if arguments is None else arguments) or [""]
    if command not in commands:
        parser.parse_args([command or "--help"])
    logging.basicConfig(format="%(message)s")
    try:  # Intermixed, so that an option may stand between the question and the paths.
        report_errors(
            partial(_run, command, commands[command].parse_intermixed_args(rest)), "qanet"
        )
    except KeyboardInterrupt:
        sys.exit(130)
