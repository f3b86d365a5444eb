"""The evaluator behind `allennlp evaluate`."""

import json
from os import PathLike
from typing import Any, Optional, Union

from allennlp.data import DataLoader
from allennlp.evaluation import Evaluator, SimpleEvaluator
from allennlp.models import Model
from overrides import overrides


def _prediction_lines(batch: Any, outputs: dict[str, Any], *args: Any, **kwargs: Any) -> str:
    pairs = zip(outputs["id"], outputs["prediction"], strict=True)
    return "\n".join(json.dumps({"id": key, **prediction.to_json()}) for key, prediction in pairs)


@Evaluator.register("squad_v2")
class SquadV2Evaluator(SimpleEvaluator):
    """Prints the metrics, and writes predictions as `allennlp predict` does: a line a question."""

    def __init__(self, cuda_device: int = -1) -> None:
        super().__init__(batch_serializer=_prediction_lines, cuda_device=cuda_device)

    @overrides
    def __call__(
        self,
        model: Model,
        data_loader: DataLoader,
        batch_weight_key: Optional[str] = None,
        metrics_output_file: Union[str, PathLike, None] = None,
        predictions_output_file: Union[str, PathLike, None] = None,
    ) -> dict[str, Any]:
        metrics = super().__call__(
            model, data_loader, batch_weight_key, metrics_output_file, predictions_output_file
        )
        print(json.dumps(metrics, indent=2))
        return metrics
