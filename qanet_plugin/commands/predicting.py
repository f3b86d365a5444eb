"""`allennlp predict` for our models: more forms of input, and an output that is written whole."""

import argparse
import json
from collections.abc import Callable, Iterator
from typing import Any

from allennlp.commands import predict
from allennlp.common import logging as common_logging
from more_itertools import chunked

from qanet_plugin.archives.loading import loading_options, naming_archive_in_errors
from qanet_plugin.archives.locating import files_of, locate
from qanet_plugin.data.formats.text import located, name_of
from qanet_plugin.errors import InputError
from qanet_plugin.storage.locations import refuse_to_overwrite
from qanet_reader.commands.predict import write_results
from qanet_reader.files.requests import read_requests


def run(args: argparse.Namespace) -> None:
    args.cuda_device, args.overrides = loading_options(
        args.archive_file, args.cuda_device, args.overrides
    )
    common_logging.FILE_FRIENDLY_LOGGING = args.file_friendly_logging
    if args.silent and not args.output_file:
        raise InputError("--silent without --output-file would give no output.")
    if args.batch_size < 1 or args.multitask_head:
        raise InputError(
            "--batch-size must be at least 1, and our models have no --multitask-head."
        )
    if json.loads(args.predictor_args.strip() or "{}").get("onnx"):
        raise InputError("To run an exported model, use `qanet predict --model FILE`.")
    inputs = [args.input_file, *files_of(args.archive_file), args.weights_file]
    refuse_to_overwrite([args.output_file], inputs)
    args.archive_file = str(locate(args.archive_file))
    with naming_archive_in_errors(args.archive_file):
        predictor = predict._get_predictor(args)

    def lines() -> Iterator[tuple[dict[str, Any], str]]:
        for number, (asked, result) in enumerate(_results(predictor, args)):
            line = predictor.dump_line(result)
            if not args.silent:
                print(f"input {number}: ", asked)
                print("prediction: ", line)
            yield result, line

    write_results(lines(), args.input_file, args.output_file)


def _results(predictor: Any, args: argparse.Namespace) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each input as text, with its result."""
    show: Callable[[Any], str]
    if args.use_dataset_reader:
        items, show = predictor._dataset_reader.read(args.input_file), str
        one, many = predictor.predict_instance, predictor.predict_batch_instance
    else:
        source = located(args.input_file), name_of(args.input_file)
        items, show = read_requests(*source, predictor.load_line), json.dumps
        one, many = predictor.predict_json, predictor.predict_batch_json
    for batch in chunked(items, args.batch_size):
        results = many(batch) if len(batch) > 1 else [one(batch[0])]
        yield from zip(("" if args.silent else show(item) for item in batch), results, strict=True)
