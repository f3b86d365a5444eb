"""`allennlp evaluate` for our models: an output is written whole, and never over an input."""

import argparse
import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from allennlp.commands.evaluate import evaluate_from_args

from qanet_plugin.archives.loading import loading_options, naming_archive_in_errors
from qanet_plugin.archives.locating import files_of, locate
from qanet_plugin.errors import InputError
from qanet_plugin.storage.locations import refuse_to_overwrite
from qanet_reader.files.writing import atomic_write

# Each option for outputs, with the values of --auto-names that replace it and their suffix.
_OUTPUTS = {
    "output_file": (("METRICS", "ALL"), ".outputs"),
    "predictions_output_file": (("PREDS", "ALL"), ".preds"),
}


def run(args: argparse.Namespace) -> None:
    args.cuda_device, args.overrides = loading_options(
        args.archive_file, args.cuda_device, args.overrides
    )
    try:
        data = [str(name) for name in json.loads(f"[{args.input_file}]")]
    except json.JSONDecodeError:
        data = args.input_file.split(",")
    outputs: dict[str, list[str]] = {}
    for option, (automatic, suffix) in _OUTPUTS.items():
        if (given := getattr(args, option)) is None:
            continue
        outputs[option] = given.split(",")
        if args.auto_names in automatic:
            outputs[option] = [str(Path(name).with_suffix(suffix)) for name in data]
        if len(outputs[option]) != len(data):
            raise InputError(f"{given}: name one output for each of the {len(data)} data files.")
    vectors = json.loads(args.embedding_sources_mapping or "{}").values()
    inputs: list[Any] = [*data, *files_of(args.archive_file), args.weights_file, *vectors]
    refuse_to_overwrite([name for names in outputs.values() for name in names], inputs)

    with ExitStack() as stack:
        for option, names in outputs.items():
            partials = [str(stack.enter_context(atomic_write(name))) for name in names]
            setattr(args, option, ",".join(partials))
        args.archive_file, args.auto_names = str(locate(args.archive_file)), "NONE"
        with naming_archive_in_errors(args.archive_file):
            evaluate_from_args(args)
