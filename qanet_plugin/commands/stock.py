"""AllenNLP's own commands, which do more for this plugin's models.

Any other model is handed to the stock command untouched.
"""

import argparse
import logging
import os
from collections.abc import Callable
from functools import partial

from allennlp.commands import (
    count_instances,
    diff,
    evaluate,
    find_learning_rate,
    predict,
    print_results,
    train,
)
from allennlp.commands.subcommand import Subcommand
from allennlp.common import Params
from allennlp.common.file_utils import cached_path
from overrides import overrides

from qanet_plugin.archives.contents import stored_config
from qanet_plugin.archives.locating import locate
from qanet_plugin.archives.settings import is_ours
from qanet_plugin.commands import evaluating, inspecting, predicting, training
from qanet_plugin.commands.base import DEVICE_HELP, report_errors
from qanet_plugin.errors import InputError
from qanet_plugin.storage.downloads import cached_copy
from qanet_reader.files.writing import is_stream

Run = Callable[[argparse.Namespace], object]


class _Extended(Subcommand):
    run: Run

    def is_ours(self, args: argparse.Namespace) -> bool:
        """An archive that cannot be read is nobody's, and gets our error."""
        name = args.archive_file
        try:
            if "://" in name or (not os.path.exists(name) and "!" in name):
                name = cached_copy(name) or cached_path(name)  # As the stock command would.
        except Exception:  # Each protocol's client has exceptions of its own.
            return False
        try:
            config = stored_config(locate(name))
        except InputError:
            return True
        args.archive_file = str(name) if is_ours(config) else args.archive_file
        return not config or "model" not in config or is_ours(config)

    @overrides
    def add_subparser(self, parser: argparse._SubParsersAction) -> argparse.ArgumentParser:
        subparser = super().add_subparser(parser)
        subparser.set_defaults(func=partial(self._choose, subparser.get_default("func")))
        if subparser.get_default("cuda_device") is not None:
            (option,) = (a for a in subparser._actions if a.dest == "cuda_device")
            option.default, option.help = None, DEVICE_HELP
        return subparser

    def _choose(self, stock: Run, args: argparse.Namespace) -> None:
        if self.is_ours(args):
            report_errors(self.run, args)
        else:
            args.cuda_device = (
                -1 if getattr(args, "cuda_device", None) is None else args.cuda_device
            )
            stock(args)


class _OnAConfig(_Extended):
    @overrides
    def is_ours(self, args: argparse.Namespace) -> bool:
        if is_stream(args.param_path):
            return False  # It can be read only once.
        try:
            config = Params.from_file(args.param_path, args.overrides).params
        except FileNotFoundError:
            return True
        except ValueError:  # An override leads nowhere.
            config = Params.from_file(args.param_path).params
        trainer = config.get("trainer")
        has_our_trainer = isinstance(trainer, dict) and trainer.get("type") == "recoverable"
        return has_our_trainer or is_ours(config)


class _Train(_OnAConfig, train.Train):
    run = staticmethod(training.run)


class _CountInstances(_OnAConfig, count_instances.CountInstances):
    run = staticmethod(inspecting.count_instances)


class _FindRate(_OnAConfig, find_learning_rate.FindLearningRate):
    run = staticmethod(inspecting.find_rate)


class _PrintResults(_Extended, print_results.PrintResults):
    run = staticmethod(inspecting.print_metrics)

    @overrides
    def is_ours(self, args: argparse.Namespace) -> bool:
        return not args.keys  # The stock command fails without any.


class _Diff(_Extended, diff.Diff):
    run = staticmethod(inspecting.compare_weights)

    @overrides
    def is_ours(self, args: argparse.Namespace) -> bool:
        return any(map(inspecting.is_a_model, (args.checkpoint1, args.checkpoint2)))


class _Evaluate(_Extended, evaluate.Evaluate):
    run = staticmethod(evaluating.run)


class _Predict(_Extended, predict.Predict):
    run = staticmethod(predicting.run)


# Replacing a registered name is logged, which would add three lines to every command.
_registry_log = logging.getLogger("allennlp.common.registrable")
_registry_log.disabled = True
for _name, _command in {
    "train": _Train,
    "evaluate": _Evaluate,
    "predict": _Predict,
    "count-instances": _CountInstances,
    "find-lr": _FindRate,
    "print-results": _PrintResults,
    "diff": _Diff,
}.items():
    Subcommand.register(_name, exist_ok=True)(_command)
_registry_log.disabled = False
