"""The predictor behind `allennlp predict`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Optional

from allennlp.common import JsonDict
from allennlp.data import DatasetReader, Instance
from allennlp.models import Model
from allennlp.predictors import Predictor
from overrides import overrides

from qanet_plugin.acceleration.choosing import accelerate
from qanet_plugin.archives.loading import load_model
from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.instance_batches import batch_of_instances
from qanet_plugin.data.instances import SOURCE, metadata_of, update_source
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.errors import InputError, plugin_errors
from qanet_plugin.models.window_model import WindowModel
from qanet_plugin.predictors.interpretable import InterpretablePredictor
from qanet_plugin.storage.locations import PathOrStr
from qanet_reader import lines
from qanet_reader.pipeline import Pipeline
from qanet_reader.text.examples import Example


@Predictor.register("span_reader")
class SpanReaderPredictor(InterpretablePredictor):
    """One result for each input, in order. An input that cannot be used gives an `error`."""

    def __init__(self, model: Model, dataset_reader: DatasetReader, frozen: bool = True) -> None:
        if not isinstance(model, WindowModel) or not isinstance(dataset_reader, SquadV2Reader):
            raise InputError(
                "Answering questions needs one of qanet-plugin's readers and a squad_v2 dataset "
                f"reader, not {type(model).__name__} and {type(dataset_reader).__name__}."
            )
        super().__init__(model, dataset_reader, frozen)
        self.model, self.reader = model, dataset_reader
        accelerate(model, model.device)
        self._inputs_seen = 0

    @classmethod
    def load(
        cls,
        path: PathOrStr,
        cuda_device: int | None = None,
        settings: Optional[dict[str, Any]] = None,
    ) -> "SpanReaderPredictor":
        """Like `from_path`, without importing every plugin. `settings` overrides the config."""
        archive = load_model(path, cuda_device, settings)
        return cls(archive.model, archive.validation_dataset_reader)

    @property
    def pipeline(self) -> Pipeline:
        return self.model.pipeline(self._cut)

    def _cut(self, examples: Sequence[Example]) -> QuestionBatch:
        if not self.reader.makes_own_instances:
            return self.reader.batch(examples)
        # Copies, because a batch tells its questions apart by identity.
        copies = [replace(example, contexts=example.contexts or ("",)) for example in examples]
        return self._batch([i for copy in copies for i in self.reader.instances(copy)])

    def _batch(self, instances: list[Instance]) -> QuestionBatch:
        for instance in instances:
            self.reader.apply_token_indexers(instance)
        return batch_of_instances(instances, self.model.vocab, self.model.device)

    @overrides
    def load_line(self, line: str) -> JsonDict:
        return lines.load_line(line)

    @overrides
    def predict_json(self, inputs: JsonDict) -> JsonDict:
        return self.predict_batch_json([inputs])[0]

    @overrides
    def predict_batch_json(self, inputs: list[JsonDict]) -> list[JsonDict]:
        self._inputs_seen += len(inputs)
        with plugin_errors():
            return lines.results_of(inputs, self.pipeline.answer, self._inputs_seen - len(inputs))

    @overrides
    def predict_instance(self, instance: Instance) -> JsonDict:
        return self.predict_batch_instance([instance])[0]

    @overrides
    def predict_batch_instance(self, instances: list[Instance]) -> list[JsonDict]:
        copies = [Instance(dict(instance.fields)) for instance in instances]
        for copy in copies:  # One result for each, even for two instances of one question.
            update_source(copy, example=replace(metadata_of(copy)[SOURCE].example))
        predictions = self.model.predict(self._batch(copies)) if copies else []
        pairs = zip(copies, predictions, strict=True)
        return [
            {"id": metadata_of(copy)["id"], **prediction.to_json()} for copy, prediction in pairs
        ]
