"""The subcommands that judge a file of predictions."""

import argparse
import json
from pathlib import Path

from allennlp.commands.subcommand import Subcommand
from overrides import overrides

from qanet_plugin.commands.base import Command
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.locations import refuse_to_overwrite
from qanet_plugin.metrics.squad_v2 import summarize
from qanet_plugin.reports.page import render
from qanet_plugin.reports.systems import System
from qanet_plugin.storage import atomic_write

_PREDICTIONS = "the output of `allennlp predict`, or an official {id: answer} file"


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
            help="also write the official script's input files",
        )

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        examples = read_examples(args.data)
        system = System.read(args.predictions, examples)
        if args.export:
            by_id = {e.id: p for e, p in zip(examples, system.predictions, strict=True)}
            files: dict[str, dict] = {"predictions.json": {k: p.answer for k, p in by_id.items()}}
            if system.has_probabilities:
                files["na_prob.json"] = {k: p.no_answer_probability for k, p in by_id.items()}
            for name, content in files.items():
                refuse_to_overwrite(args.export / name, [args.data, args.predictions])
                with atomic_write(args.export / name) as path:
                    path.write_text(json.dumps(content))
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
        refuse_to_overwrite(args.output_file, [args.data, args.predictions, args.baseline])
        examples = read_examples(args.data)
        baseline = System.read(args.baseline, examples) if args.baseline else None
        page = render(
            Path(args.data).name, examples, System.read(args.predictions, examples), baseline
        )
        with atomic_write(args.output_file) as path:
            path.write_text(page, encoding="utf-8", errors="replace")
        print(f"Wrote {args.output_file}")
