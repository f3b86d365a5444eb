"""The subcommand that asks one question of files and folders."""

import argparse
from functools import partial

from allennlp.commands.subcommand import Subcommand
from overrides import overrides

from qanet_plugin.archives.locating import DEFAULT_MODEL
from qanet_plugin.commands.base import Command, add_device_argument, log_only_warnings
from qanet_plugin.data.formats.text import located
from qanet_plugin.predictors.api import Reader
from qanet_reader.commands import answer


@Subcommand.register("answer")
class Answer(Command):
    """Answer a question from files and folders, or say that they hold no answer."""

    @overrides
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        answer.add_arguments(parser)
        parser.add_argument(
            "--model", help="a model.tar.gz, a run's folder, or a shipped or Hugging Face reader"
        )
        add_device_argument(parser)

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        log_only_warnings()
        load = partial(
            Reader.load,
            args.model or DEFAULT_MODEL,
            cuda_device=args.cuda_device,
            overrides=answer.overrides(args),
        )
        answer.run(args, load, located)
