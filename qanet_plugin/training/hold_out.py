"""A training run that validates on a part of its own data, if it is given no other."""

import logging
import zlib
from collections.abc import Sequence
from functools import partial, wraps
from typing import Any

from allennlp.commands.train import TrainModel

from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.errors import InputError
from qanet_reader.text.examples import Example

logger = logging.getLogger(__name__)

_ONE_IN, _MOST = 10, 2000  # Of the questions.


@TrainModel.register("hold_out", constructor="from_partial_objects")
class HoldOut(TrainModel):
    """Takes a config's usual keys."""

    @classmethod
    @wraps(vars(TrainModel)["from_partial_objects"].__func__)  # For its signature.
    def from_partial_objects(cls, **kwargs: Any) -> TrainModel:
        if kwargs.get("validation_data_path") is None:
            path = kwargs["validation_data_path"] = kwargs["train_data_path"]
            for key, held_out in (("dataset_reader", False), ("validation_dataset_reader", True)):
                if not isinstance(reader := kwargs.get(key), SquadV2Reader):
                    raise InputError(f"Set validation_data_path, or a {key} of type squad_v2.")
                reader.parts[path] = partial(_part, path=path, held_out=held_out)
        return super().from_partial_objects(**kwargs)


def _part(examples: Sequence[Example], path: str, held_out: bool) -> list[Example]:
    """Whole passages are held out, unless there is only one."""
    has_passages = len({example.contexts for example in examples}) > 1
    groups: dict[str, list[Example]] = {}
    for example in examples:
        groups.setdefault(example.contexts[0] if has_passages else example.question, []).append(
            example
        )
    if len(groups) < 2:
        raise InputError(f"{path}: one question cannot be split. Set validation_data_path.")
    chosen: set[int] = set()
    for key in sorted(groups, key=lambda text: zlib.crc32(text.encode(errors="replace")))[1:]:
        if len(chosen) < min(len(examples) / _ONE_IN, _MOST):
            chosen.update(map(id, groups[key]))
    if held_out:
        logger.warning(
            "%s: %d of its %d questions are held out, since validation_data_path is not set.",
            *(path, len(chosen), len(examples)),
        )
    return [example for example in examples if (id(example) in chosen) == held_out]
