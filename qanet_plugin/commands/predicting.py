"""`allennlp predict` for our models: more forms of input, and an output that is written whole."""

import argparse
import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any, BinaryIO

from allennlp.commands import predict
from allennlp.common import logging as common_logging
from more_itertools import chunked

from qanet_plugin import archives
from qanet_plugin.data.formats.requests import read_requests
from qanet_plugin.errors import InputError
from qanet_plugin.locations import refuse_to_overwrite
from qanet_plugin.storage import atomic_write, is_stream, open_stream


def run(args: argparse.Namespace) -> None:
    common_logging.FILE_FRIENDLY_LOGGING = args.file_friendly_logging
    if args.silent and not args.output_file:
        raise InputError("--silent without --output-file would give no output.")
    if args.batch_size < 1 or args.multitask_head:
        raise InputError(
            "--batch-size must be at least 1, and our models have no --multitask-head."
        )
    graph = json.loads(args.predictor_args.strip() or "{}").get("onnx")
    inputs = [args.input_file, *archives.files_of(args.archive_file), args.weights_file, graph]
    refuse_to_overwrite([args.output_file], inputs)
    args.archive_file = str(archives.locate(args.archive_file))
    with archives.blaming(args.archive_file):
        predictor = predict._get_predictor(args)

    had_output = bool(args.output_file) and os.path.isfile(args.output_file)
    with ExitStack() as stack:
        output, count = _open(args.output_file, stack), 0
        errors: list[str] = []  # Those before the first line that could be used.
        for count, (asked, result) in enumerate(_results(predictor, args), start=1):
            line = predictor.dump_line(result)
            if not args.silent:
                print(f"input {count - 1}: ", asked)
                print("prediction: ", line)
            if output:
                output.write(line.encode())
                output.flush()
            if "error" in result and len(errors) == count - 1:
                errors.append(result["error"])
        cause = f"no line could be used. The first: {errors[0]}" if errors else "it is empty."
        failure = InputError(f"{args.input_file}: {cause}") if len(errors) == count else None
        if failure and had_output:
            raise failure
    if failure:
        raise failure


def _open(name: str | None, stack: ExitStack) -> BinaryIO | None:
    if not name:
        return None
    if is_stream(name):
        return stack.enter_context(open_stream(name))
    return stack.enter_context(stack.enter_context(atomic_write(name)).open("wb"))


def _results(predictor: Any, args: argparse.Namespace) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each input as text, with its result."""
    show: Callable[[Any], str]
    if args.use_dataset_reader:
        items, show = predictor._dataset_reader.read(args.input_file), str
        one, many = predictor.predict_instance, predictor.predict_batch_instance
    else:
        items, show = read_requests(args.input_file, predictor.load_line), json.dumps
        one, many = predictor.predict_json, predictor.predict_batch_json
    for batch in chunked(items, args.batch_size):
        results = many(batch) if len(batch) > 1 else [one(batch[0])]
        yield from zip(("" if args.silent else show(item) for item in batch), results, strict=True)
