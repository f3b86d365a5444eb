"""The lines of `predict`: one result for each request, and an `error` for one that is no use."""

import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

from qanet_reader.decoding.predictions import Prediction
from qanet_reader.errors import InputError
from qanet_reader.text.examples import Example
from qanet_reader.text.requests import parse_request

logger = logging.getLogger(__name__)


class _BrokenLine(dict[str, Any]):
    """Stands for a line that is not JSON, because an exception would end the run."""


def load_line(line: str) -> Any:
    try:
        return json.loads(line.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        return _BrokenLine(error=f"broken JSON at column {error.pos + 1}: {error.msg}.")
    except (ValueError, RecursionError) as error:
        return _BrokenLine(error=f"broken JSON: {error}.")


def id_of(request: Any) -> Any:
    """Python reads and writes NaN and Infinity, which JSON does not have. They become strings."""
    if isinstance(request, _BrokenLine):
        raise InputError(request["error"])
    given = request.get("id") if isinstance(request, dict) else None
    if not isinstance(given, float | list | dict):
        return given
    try:
        return json.loads(json.dumps(given), parse_constant=str)
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f'"id" cannot be written as JSON: {error}.') from None


def results_of(
    requests: Sequence[Any], answer: Callable[[list[Example]], list[Prediction]], seen: int = 0
) -> list[dict[str, Any]]:
    """`seen` is the number of earlier requests, for the log."""
    results: list[dict[str, Any]] = []
    examples = {}
    for position, request in enumerate(requests):
        results.append({"id": None})
        try:
            results[-1]["id"] = id_of(request)
            examples[position] = parse_request(request)
        except InputError as error:
            results[-1]["error"] = str(error)
            logger.warning("Input %d (id %r): %s", seen + position + 1, results[-1]["id"], error)
    for position, prediction in zip(examples, answer(list(examples.values())), strict=True):
        several = requests[position].get("contexts") is not None
        results[position].update(prediction.to_json(with_context_index=several))
    return results
