"""The predictor behind `allennlp predict`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Optional

from allennlp.common import JsonDict
from allennlp.data import DatasetReader, Instance
from allennlp.models import Model
from allennlp.predictors import Predictor
from overrides import overrides
from tqdm.auto import tqdm

from qanet_plugin import archives
from qanet_plugin.data.instance_batches import batch_of_instances
from qanet_plugin.data.instances import SOURCE, metadata_of, update_source
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.errors import InputError
from qanet_plugin.locations import PathOrStr
from qanet_plugin.models.window_model import WindowModel
from qanet_plugin.predictors.interpretable import InterpretablePredictor
from qanet_plugin.predictors.onnx import OnnxRuntime
from qanet_reader import lines
from qanet_reader.decoding.answers import Prediction
from qanet_reader.text.examples import Example


@Predictor.register("span_reader")
class SpanReaderPredictor(InterpretablePredictor):
    """One result for each input, in order. An input that cannot be used gives an `error`.

    `onnx` names a file from `allennlp export-onnx`, to run in place of the PyTorch network.
    """

    def __init__(
        self,
        model: Model,
        dataset_reader: DatasetReader,
        frozen: bool = True,
        onnx: Optional[str] = None,
    ) -> None:
        if not isinstance(model, WindowModel) or not isinstance(dataset_reader, SquadV2Reader):
            raise InputError(
                "Answering questions needs one of qanet-plugin's readers and a squad_v2 dataset "
                f"reader, not {type(model).__name__} and {type(dataset_reader).__name__}."
            )
        super().__init__(model, dataset_reader, frozen)
        self.model, self.reader = model, dataset_reader
        self._read = OnnxRuntime(onnx, model).read if onnx else None
        self._inputs_seen = 0

    @classmethod
    def load(
        cls,
        path: PathOrStr,
        cuda_device: int = -1,
        settings: Optional[dict[str, Any]] = None,
        onnx: Optional[PathOrStr] = None,
    ) -> "SpanReaderPredictor":
        """Like `from_path`, without importing every plugin. `settings` overrides the config."""
        archive = archives.load(path, cuda_device, settings)
        return cls(
            archive.model, archive.validation_dataset_reader, onnx=str(onnx) if onnx else None
        )

    def answer(self, examples: Sequence[Example]) -> list[Prediction]:
        if not self.reader.makes_own_instances:
            return self.model.predict(self.reader.batch(examples), self._read)
        # Copies, because a batch tells its questions apart by identity.
        own = [replace(example, contexts=example.contexts or ("",)) for example in examples]
        return self._answer_instances([i for each in own for i in self.reader.instances(each)])

    def _answer_instances(self, instances: list[Instance]) -> list[Prediction]:
        if not instances:
            return []
        for instance in instances:
            self.reader.apply_token_indexers(instance)
        batch = batch_of_instances(instances, self.model.vocab, self.model.device)
        return self.model.predict(batch, self._read)

    def answer_all(
        self, examples: Sequence[Example], batch_size: int = 256, progress: bool = True
    ) -> list[Prediction]:
        if batch_size < 1:
            raise InputError(f"batch_size must be at least 1, not {batch_size}.")
        predictions: list[Prediction] = []
        with tqdm(total=len(examples), unit="question", disable=not progress) as bar:
            for first in range(0, len(examples), batch_size):
                predictions += self.answer(examples[first : first + batch_size])
                bar.update(len(predictions) - first)
        return predictions

    @overrides
    def load_line(self, line: str) -> JsonDict:
        return lines.load_line(line)

    @overrides
    def predict_json(self, inputs: JsonDict) -> JsonDict:
        return self.predict_batch_json([inputs])[0]

    @overrides
    def predict_batch_json(self, inputs: list[JsonDict]) -> list[JsonDict]:
        self._inputs_seen += len(inputs)
        return lines.results_of(inputs, self.answer, self._inputs_seen - len(inputs))

    @overrides
    def predict_instance(self, instance: Instance) -> JsonDict:
        return self.predict_batch_instance([instance])[0]

    @overrides
    def predict_batch_instance(self, instances: list[Instance]) -> list[JsonDict]:
        copies = [Instance(dict(instance.fields)) for instance in instances]
        for copy in copies:  # One result for each, even for two instances of one question.
            update_source(copy, example=replace(metadata_of(copy)[SOURCE].example))
        pairs = zip(copies, self._answer_instances(copies), strict=True)
        return [{"id": metadata_of(copy)["id"], **found.to_json()} for copy, found in pairs]
