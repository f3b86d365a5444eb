"""The subcommand that hands out the training configs."""

import argparse
from pathlib import Path

from allennlp.commands.subcommand import Subcommand
from overrides import overrides

from qanet_plugin.commands.base import Command
from qanet_plugin.errors import InputError
from qanet_reader.files.writing import atomic_write

_PACKAGE = Path(__file__).parent.parent
_PATTERNS = ("training_configs/*sonnet", "fixtures/*.*")  # setup.py puts these into a wheel.


@Subcommand.register("squad-configs")
class SquadConfigs(Command):
    """Copy the training configs, and the small data that `overfit` reads, into a folder."""

    @overrides
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument(
            "folder",
            nargs="?",
            type=Path,
            default=Path(),
            metavar="DIR",
            help="where training_configs/ and fixtures/ go",
        )

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        root = _PACKAGE / "bundled" if (_PACKAGE / "bundled").exists() else _PACKAGE.parent
        sources = [source for pattern in _PATTERNS for source in sorted(root.glob(pattern))]
        copies = {args.folder / path.relative_to(root): path.read_bytes() for path in sources}
        for target, content in copies.items():
            if target.exists() and target.read_bytes() != content:
                raise InputError(
                    f"{target}: this file exists and differs from ours, so nothing was copied. "
                    "Name another folder."
                )
        for target, content in copies.items():
            if not target.exists():
                with atomic_write(target) as partial:
                    partial.write_bytes(content)
        example = args.folder / "training_configs" / "overfit.jsonnet"
        print(f"Copied {len(copies)} files. Try: allennlp train {example} -s out/")
