"""The subcommands that make data for a student."""

import argparse
import json

from allennlp.commands.subcommand import Subcommand
from overrides import overrides

from qanet_plugin.commands.base import Command, ModelCommand, add_device_argument
from qanet_plugin.tools.generation import generate
from qanet_plugin.tools.teaching import teach


@Subcommand.register("squad-teach")
class SquadTeach(ModelCommand):
    """Store a teacher's scores for a student to learn from. Run again, it carries on."""

    @overrides
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("teacher", help="an archive, or a Hugging Face reader's name or folder")
        parser.add_argument("data", help="questions, with or without answers")
        parser.add_argument("--output-file", default="scores.db", help="the scores to add to")
        parser.add_argument(
            "--labelled-file", help="write the questions that have no answers, with the teacher's"
        )
        parser.add_argument(
            "--no-states", action="store_true", help="leave out a transformer's hidden states"
        )
        parser.add_argument("--int8", action="store_true", help="quantise a Hugging Face reader")
        add_device_argument(parser)

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        counts = teach(
            args.teacher,
            args.data,
            args.output_file,
            labelled=args.labelled_file,
            states=not args.no_states,
            cuda_device=args.cuda_device,
            overrides={"model.int8": True} if args.int8 else None,
        )
        print(json.dumps(counts, indent=2))


@Subcommand.register("squad-generate")
class SquadGenerate(Command):
    """Make questions about plain text, for squad-teach to label. Run again, it carries on."""

    @overrides
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("files", nargs="+", help="UTF-8 text")
        parser.add_argument("--output-file", required=True, help="the JSON Lines to add to")
        parser.add_argument("--generator", default="google/flan-t5-small", help="a name or folder")
        parser.add_argument("--limit", type=int, default=10_000, help="the most sentences to use")

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        counts = generate(args.files, args.output_file, generator=args.generator, limit=args.limit)
        print(json.dumps(counts, indent=2))
