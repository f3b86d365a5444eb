"""The subcommands that judge predictions and runs."""

import argparse
import json
from pathlib import Path

from allennlp.commands.subcommand import Subcommand
from overrides import overrides

from qanet_plugin.commands.base import Command, say_written
from qanet_plugin.data.formats.predictions import official_files
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.metrics.squad_v2 import summarize
from qanet_plugin.reports.page import render
from qanet_plugin.reports.runs import comparison
from qanet_plugin.reports.systems import System
from qanet_plugin.storage.locations import refuse_to_overwrite
from qanet_reader.files.writing import atomic_write

_PREDICTIONS = "the output of `allennlp predict`, prediction_text records or an {id: answer} file"


@Subcommand.register("squad-score")
class SquadScore(Command):
    """Score predictions as the official SQuAD 2.0 script does."""

    @overrides
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("data", help="the labelled questions")
        parser.add_argument("predictions", help=_PREDICTIONS)
        parser.add_argument(
            "--export",
            type=Path,
            metavar="DIR",
            help="also write the official script's input files, and CS224N's CSV",
        )

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        examples = read_examples(args.data)
        system = System.read(args.predictions, examples)
        if args.export:
            files = official_files(examples, system.predictions, system.has_probabilities)
            refuse_to_overwrite(
                [args.export / name for name in files], [args.data, args.predictions]
            )
            for name, content in files.items():
                with atomic_write(args.export / name) as path:
                    path.write_bytes(content.encode(errors="replace"))
        print(json.dumps(summarize(system.outcomes), indent=2))


@Subcommand.register("squad-report")
class SquadReport(Command):
    """Write one offline HTML page that shows where a model fails."""

    @overrides
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("data", help="the labelled questions")
        parser.add_argument("predictions", help=_PREDICTIONS)
        parser.add_argument("baseline", nargs="?", help="other predictions, to compare against")
        parser.add_argument("--output-file", default="report.html", help="the page to write")

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        refuse_to_overwrite([args.output_file], [args.data, args.predictions, args.baseline])
        examples = read_examples(args.data)
        baseline = System.read(args.baseline, examples, args.predictions) if args.baseline else None
        system = System.read(args.predictions, examples, args.baseline)
        page = render(Path(args.data).name, examples, system, baseline)
        with atomic_write(args.output_file) as path:
            path.write_text(page, encoding="utf-8", errors="replace")
        say_written(args.output_file)


@Subcommand.register("squad-compare")
class SquadCompare(Command):
    """Print one table of runs: the settings that differ, and the scores' mean over seeds."""

    @overrides
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run's folder")

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        print(comparison(args.runs))
