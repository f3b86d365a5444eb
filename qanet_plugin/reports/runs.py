"""One table of training runs: the settings that differ, and their scores over seeds."""

import json
import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from allennlp.common import Params

from qanet_plugin.archives.contents import stored_config
from qanet_plugin.errors import InputError

_SEEDS = ("random_seed", "numpy_seed", "pytorch_seed", "dataset_reader.seed")
_SCORES = {"F1": "f1", "EM": "em", "AvNA": "avna"}


def comparison(runs: Sequence[Path]) -> str:
    """In Markdown. Runs that differ only in their seeds share a row: the mean and its spread."""
    groups: dict[str, list[Path]] = defaultdict(list)
    for run in dict.fromkeys(runs):
        groups[json.dumps(_settings(run), sort_keys=True)].append(run)
    settings = [json.loads(group) for group in groups]
    names = sorted({name for own in settings for name in own})
    differing = [name for name in names if len({json.dumps(own.get(name)) for own in settings}) > 1]
    rows = [["Runs", *differing, "Seeds", *_SCORES]]
    for own, members in zip(settings, groups.values(), strict=True):
        scores = zip(*map(_scores, members), strict=True)
        values = ("" if own.get(name) is None else json.dumps(own[name]) for name in differing)
        rows.append(
            [", ".join(map(str, members)), *values, str(len(members)), *map(_spread, scores)]
        )
    rows = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def _settings(run: Path) -> dict[str, Any]:
    if not (run.is_dir() and (config := stored_config(run))):
        raise InputError(f"{run}: it has no config.json. Name the folders of training runs.")
    return {key: value for key, value in Params(config).as_flat_dict().items() if key not in _SEEDS}


def _scores(run: Path) -> list[float | None]:
    """Those of its best epoch so far, at the threshold that it stored."""
    files = sorted(run.glob("metrics_epoch_*.json"), key=lambda path: (len(path.name), path.name))
    try:
        metrics = json.loads(files[-1].read_text()) if files else {}
    except ValueError as error:
        raise InputError(f"{files[-1]}: it is damaged: {error}") from None
    if "best_validation_best_f1" not in metrics:
        raise InputError(f"{run}: it has no validation scores yet.")
    return [metrics.get(f"best_validation_best_{name}") for name in _SCORES.values()]


def _spread(scores: Sequence[float | None]) -> str:
    """Without `tune_threshold`, a run has no EM or AvNA at its best threshold."""
    if len(values := [score for score in scores if score is not None]) < len(scores):
        return ""
    deviation = f" \u00b1 {statistics.stdev(values):.2f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.2f}{deviation}"
