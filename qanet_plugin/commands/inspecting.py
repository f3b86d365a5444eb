"""AllenNLP's smaller commands, where its own code would fail on our configs and runs."""

import argparse
import json
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from allennlp.commands import diff, find_learning_rate, print_results
from allennlp.common import Params
from allennlp.data import DatasetReader

from qanet_plugin.archives.contents import WEIGHTS
from qanet_plugin.archives.loading import opened_archive
from qanet_plugin.archives.locating import SHIPPED
from qanet_plugin.commands.training import checked_config, refuse_to_delete
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.errors import InputError

_RESULTS = ("best_epoch", "best_validation_best_f1", "best_validation_loss", "training_loss")


def count_instances(args: argparse.Namespace) -> None:
    """Our loader shows a vocabulary one instance for all its text."""
    config = Params(checked_config(args.param_path, args.overrides))
    reader, path = DatasetReader.from_params(config["dataset_reader"]), config["train_data_path"]
    if isinstance(reader, SquadV2Reader) and reader.training and not reader.makes_own_instances:
        count = len(reader.read_all(path).windows)
    else:
        count = sum(1 for _ in reader.read(path))
    print(f"Success! One epoch of training contains {count} instances.")


def find_rate(args: argparse.Namespace) -> None:
    """The search takes its own steps, and only with AllenNLP's trainer."""
    config = checked_config(args.param_path, args.overrides)
    if not find_spec("matplotlib"):
        raise InputError("find-lr draws a plot. Install matplotlib.")
    if config.get("distributed"):
        raise InputError("find-lr runs on one device. Leave out the config's `distributed`.")
    if args.force:
        refuse_to_delete(Path(args.serialization_dir), args.param_path, config)
    for key in ("type", "acceleration"):
        config["trainer"].pop(key, None)
    for key in ("validation_data_path", "test_data_path", "datasets_for_vocab_creation"):
        config.pop(key, None)
    find_learning_rate.find_learning_rate_model(
        Params(config),
        args.serialization_dir,
        start_lr=args.start_lr,
        end_lr=args.end_lr,
        num_batches=args.num_batches,
        linear_steps=args.linear,
        stopping_factor=args.stopping_factor,
        force=args.force,
    )


def print_metrics(args: argparse.Namespace) -> None:
    """Without --keys, those of our usual ones that any run has."""
    files = list(Path(args.path).rglob(args.metrics_filename))
    if not files:
        raise InputError(f"{args.path}: there is no {args.metrics_filename} in or below it.")
    present = {key for file in files for key in json.loads(file.read_text())}
    args.keys = [key for key in _RESULTS if key in present] or sorted(present)
    print_results.print_results_from_args(args)


def compare_weights(args: argparse.Namespace) -> None:
    """A run's folder, or a shipped model's name, stands for its weights."""
    with ExitStack() as stack:
        for name in ("checkpoint1", "checkpoint2"):
            if is_a_model(location := getattr(args, name)):
                setattr(
                    args, name, str(stack.enter_context(opened_archive(location)).folder / WEIGHTS)
                )
        diff._diff(args)


def is_a_model(location: str) -> bool:
    return Path(location).is_dir() or location in SHIPPED
