"""AllenNLP's `train`, `evaluate` and `predict`, which do more for this plugin's models.

Any other model is handed to the stock command untouched.
"""

import argparse
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from allennlp.commands import evaluate, predict, train
from allennlp.commands.subcommand import Subcommand
from allennlp.common import Params
from overrides import overrides

from qanet_plugin import archives
from qanet_plugin.commands.base import report_errors
from qanet_plugin.errors import InputError
from qanet_plugin.locations import refuse_to_overwrite

Run = Callable[[argparse.Namespace], Any]


class _Extended(Subcommand):
    def is_ours(self, args: argparse.Namespace) -> bool:
        """An archive that cannot be read is nobody's, and gets our error."""
        try:
            config = archives.stored_config(archives.locate(args.archive_file))
        except InputError:
            return "://" not in args.archive_file and "!" not in args.archive_file
        return config is None or archives.is_ours(config)

    def run(self, stock: Run, args: argparse.Namespace) -> None:
        raise NotImplementedError

    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        subparser = super().add_subparser(parser)
        subparser.set_defaults(func=partial(self._choose, subparser.get_default("func")))
        return subparser

    def _choose(self, stock: Run, args: argparse.Namespace) -> Any:
        return report_errors(partial(self.run, stock), args) if self.is_ours(args) else stock(args)


class _Train(_Extended, train.Train):
    @overrides
    def is_ours(self, args: argparse.Namespace) -> bool:
        return archives.is_ours(Params.from_file(args.param_path, args.overrides).params)

    @overrides
    def run(self, stock: Run, args: argparse.Namespace) -> None:
        run = Path(args.serialization_dir)
        if args.recover and (stored := archives.stored_config(run)):
            # AllenNLP refuses to recover if the config differs at all, even just to train longer.
            wanted = Params.from_file(args.param_path, args.overrides).params
            trainer = wanted.get("trainer", {})
            if trainer.get("type") == "recoverable" and "num_epochs" in trainer:
                stored["trainer"]["num_epochs"] = trainer["num_epochs"]
                if stored == wanted:
                    archives.Contents(run).set_config(stored)
        stock(args)


class _Evaluate(_Extended, evaluate.Evaluate):
    @overrides
    def run(self, stock: Run, args: argparse.Namespace) -> None:
        args.archive_file = str(archives.locate(args.archive_file))
        stock(args)


class _Predict(_Extended, predict.Predict):
    @overrides
    def run(self, stock: Run, args: argparse.Namespace) -> None:
        args.archive_file = str(archives.locate(args.archive_file))
        # AllenNLP empties the output file before it reads the input.
        refuse_to_overwrite(args.output_file, [args.input_file, args.archive_file])
        try:
            stock(args)
        except UnicodeDecodeError:
            raise InputError(
                f"{args.input_file}: the file is not UTF-8. Save it as UTF-8."
            ) from None


# Replacing a registered name is logged, which would add three lines to every command.
_registry_log = logging.getLogger("allennlp.common.registrable")
_registry_log.disabled = True
for _name, _command in {"train": _Train, "evaluate": _Evaluate, "predict": _Predict}.items():
    Subcommand.register(_name, exist_ok=True)(_command)
_registry_log.disabled = False
