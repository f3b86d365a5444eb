"""The evaluator behind `allennlp evaluate`."""

import json
from typing import Any

from allennlp.evaluation import Evaluator, SimpleEvaluator
from allennlp.evaluation.serializers.serializers import Serializer
from allennlp.models import Model
from overrides import overrides

from qanet_plugin.acceleration.choosing import accelerate


class _PredictionLines(Serializer):
    @overrides(check_signature=False)
    def __call__(self, batch: Any, output_dict: dict, *args: Any, **kwargs: Any) -> str:
        pairs = zip(output_dict["id"], output_dict["prediction"], strict=True)
        return "\n".join(
            json.dumps({"id": key, **prediction.to_json()}) for key, prediction in pairs
        )


@Evaluator.register("squad_v2")
class SquadV2Evaluator(SimpleEvaluator):
    """Prints the metrics, and writes predictions as `allennlp predict` does: a line a question."""

    def __init__(self, cuda_device: int = -1) -> None:
        super().__init__(batch_serializer=_PredictionLines(), cuda_device=cuda_device)

    @overrides(check_signature=False)
    def __call__(self, model: Model, *args: Any, **kwargs: Any) -> dict[str, Any]:
        accelerate(model, next(model.parameters()).device)
        metrics = super().__call__(model, *args, **kwargs)
        print(json.dumps(metrics, indent=2))
        return metrics
