"""AllenNLP's own `train`, `evaluate` and `predict`, with our errors reported in one line."""

import argparse
import json
import logging
from functools import partial
from pathlib import Path

from allennlp.commands import evaluate, predict, train
from allennlp.commands.subcommand import Subcommand
from allennlp.common import Params
from allennlp.models.archival import CONFIG_NAME
from overrides import overrides

from qanet_plugin.commands.base import report_errors
from qanet_plugin.data.files import refuse_to_overwrite
from qanet_plugin.errors import InputError
from qanet_plugin.storage import atomic_write


class _Train(train.Train):
    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        subparser = super().add_subparser(parser)
        subparser.set_defaults(func=partial(report_errors, self._run))
        return subparser

    def _run(self, args: argparse.Namespace) -> None:
        stored = Path(args.serialization_dir, CONFIG_NAME)
        if args.recover and stored.exists():
            _accept_new_num_epochs(stored, Params.from_file(args.param_path, args.overrides).params)
        train.train_model_from_args(args)


def _accept_new_num_epochs(stored: Path, wanted: dict) -> None:
    """AllenNLP refuses to recover if the config differs at all, even just to train for longer."""
    config, trainer = json.loads(stored.read_text()), wanted.get("trainer", {})
    if trainer.get("type") == "recoverable" and "num_epochs" in trainer:
        config["trainer"]["num_epochs"] = trainer["num_epochs"]
        if config == wanted:
            with atomic_write(stored) as path:
                Params(config).to_file(str(path))


class _Evaluate(evaluate.Evaluate):
    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        subparser = super().add_subparser(parser)
        subparser.set_defaults(func=partial(report_errors, evaluate.evaluate_from_args))
        return subparser


class _Predict(predict.Predict):
    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        subparser = super().add_subparser(parser)
        subparser.set_defaults(func=partial(report_errors, self._run))
        return subparser

    def _run(self, args: argparse.Namespace) -> None:
        # AllenNLP empties the output file before it reads the input.
        refuse_to_overwrite(args.output_file, [args.input_file, args.archive_file])
        try:
            predict._predict(args)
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
