"""What the subcommands share."""

import argparse
import logging
import os
from collections.abc import Callable
from functools import partial

from allennlp.commands.subcommand import Subcommand
from allennlp.common.checks import ConfigurationError
from overrides import overrides

from qanet_plugin.errors import DivergedError
from qanet_reader.commands import reporting
from qanet_reader.files.writing import is_stream

DEVICE_HELP = "a GPU's number, or -1 for the CPU; by default our models take the first GPU, if any"


def report_errors(run: Callable[[argparse.Namespace], object], args: argparse.Namespace) -> None:
    """Run a command. An error that the user can correct ends it with one line, not a traceback."""
    kinds = (ConfigurationError, DivergedError)
    reporting.report_errors(partial(run, args), "allennlp", kinds)


def log_only_warnings() -> None:
    for name in ("allennlp", "httpx", "qanet_plugin.acceleration"):
        logging.getLogger(name).setLevel(logging.WARNING)


def say_written(output: str | os.PathLike) -> None:
    if not is_stream(output):
        print(f"Wrote {output}")


class Command(Subcommand):
    """A subcommand whose docstring is its help."""

    requires_plugins = False  # The import hook has loaded ours, and the others cost seconds.

    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        raise NotImplementedError

    def run(self, args: argparse.Namespace) -> None:
        raise NotImplementedError

    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        summary = (self.__doc__ or "").splitlines()[0]
        subparser = parser.add_parser(self.name, description=self.__doc__, help=summary)
        self.add_arguments(subparser)
        subparser.set_defaults(func=partial(report_errors, self.run))
        return subparser


class ModelCommand(Command):
    """A subcommand that loads an archive, which may hold other plugins' components."""

    requires_plugins = True

    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        subparser = super().add_subparser(parser)
        subparser.set_defaults(func=partial(report_errors, self._run_quietly))
        return subparser

    def _run_quietly(self, args: argparse.Namespace) -> None:
        log_only_warnings()
        self.run(args)


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cuda-device", type=int, help=DEVICE_HELP)
