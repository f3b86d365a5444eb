"""The subcommands that work on trained archives."""

import argparse
import json
from pathlib import Path

from allennlp.commands.subcommand import Subcommand
from overrides import overrides

from qanet_plugin.archives.locating import files_of
from qanet_plugin.commands.base import ModelCommand, add_device_argument, say_written
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.errors import InputError
from qanet_plugin.predictors.span_reader import SpanReaderPredictor
from qanet_plugin.storage.locations import refuse_to_overwrite
from qanet_plugin.tools.export.models import export
from qanet_plugin.tools.packing import pack
from qanet_plugin.tools.probe import probe
from qanet_plugin.tools.tuning import build_ensemble, tune


@Subcommand.register("squad-tune")
class SquadTune(ModelCommand):
    """Fit the no-answer threshold to your own labelled data, into a new archive."""

    @overrides
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("archive", help="a model.tar.gz, which is left as it is")
        parser.add_argument("data", help="the labelled questions")
        parser.add_argument("--output-file", required=True, help="the archive to write")
        choices = parser.add_mutually_exclusive_group()
        choices.add_argument("--threshold", type=float, help="store this one, and fit none")
        choices.add_argument(
            "--precision",
            type=float,
            help="in place of the best F1, answer as many questions as possible while the answers "
            "given have this mean F1, as a percentage (80) or a fraction (0.8)",
        )
        parser.add_argument(
            "--calibrate",
            action="store_true",
            help="first fit no_answer_probability to how often a question is unanswerable",
        )
        parser.add_argument(
            "--keep-decision",
            action="store_true",
            help="with --calibrate, keep the weights that join a reader and its verifier, and fit "
            "only a slope and an intercept",
        )
        add_device_argument(parser)

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        if args.threshold is not None and not 0 <= args.threshold <= 1:
            raise InputError(f"--threshold must be from 0 to 1, not {args.threshold:g}.")
        wanted = args.precision
        if wanted is not None:
            if not 0 < wanted <= 100:
                raise InputError(f"--precision must be above 0 and at most 100, not {wanted:g}.")
            wanted *= 100 if wanted <= 1 else 1
        metrics = tune(
            args.archive,
            args.data,
            args.output_file,
            threshold=args.threshold,
            precision=wanted,
            calibrate=args.calibrate,
            keep_decision=args.keep_decision,
            cuda_device=args.cuda_device,
        )
        print(json.dumps(metrics, indent=2))


@Subcommand.register("squad-ensemble")
class SquadEnsemble(ModelCommand):
    """Combine archives into one that averages their probabilities."""

    @overrides
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("archives", nargs="+", help="the members")
        parser.add_argument("--data", required=True, help="labelled questions, for the threshold")
        parser.add_argument("--output-file", required=True, help="the archive to write")
        add_device_argument(parser)

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        metrics = build_ensemble(
            args.archives, args.data, args.output_file, cuda_device=args.cuda_device
        )
        print(json.dumps(metrics, indent=2))


@Subcommand.register("squad-pack")
class SquadPack(ModelCommand):
    """Copy an archive with its word vectors reduced and quantised, to about a tenth of the size."""

    @overrides
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("archive", help="a model.tar.gz, which is left as it is")
        parser.add_argument("--output-file", required=True, help="the archive to write")
        parser.add_argument("--bits", type=int, default=6, help="for each number, from 2 to 8")

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        print(json.dumps(pack(args.archive, args.output_file, bits=args.bits), indent=2))


@Subcommand.register("squad-probe")
class SquadProbe(ModelCommand):
    """Measure how often a model declines a question whose name, number or date was swapped."""

    @overrides
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("archive", help="a model.tar.gz")
        parser.add_argument("data", help="labelled questions that the model was not trained on")
        parser.add_argument("--seed", type=int, default=0, help="chooses the swaps")
        add_device_argument(parser)

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        examples = read_examples(args.data)
        predictor = SpanReaderPredictor.load(args.archive, args.cuda_device)
        print(json.dumps(probe(predictor, examples, args.seed), indent=2))


@Subcommand.register("export-onnx")
class ExportOnnx(ModelCommand):
    """Export a reader as one ONNX file, which is all that qanet_reader needs."""

    @overrides
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("archive", help="a model.tar.gz")
        parser.add_argument("output", type=Path, help="the .onnx file to write")
        parser.add_argument(
            "--int8",
            action=argparse.BooleanOptionalAction,
            help="quantise the weight matrices; by default, only a transformer's",
        )
        parser.add_argument(
            "--portable", action="store_true", help="standard operators only, for other runtimes"
        )

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        refuse_to_overwrite([args.output], files_of(args.archive))
        export(args.archive, args.output, int8=args.int8, portable=args.portable)
        say_written(args.output)
