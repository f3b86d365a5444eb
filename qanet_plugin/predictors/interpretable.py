"""What AllenNLP Interpret asks of a predictor."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from allennlp.common import JsonDict
from allennlp.data import Instance
from allennlp.data.fields import IndexField, TextField
from allennlp.predictors import Predictor
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.data.corpus import sentinel_token
from qanet_plugin.data.instance_batches import batch_of_instances
from qanet_plugin.data.instances import text_field
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.errors import InputError, plugin_errors
from qanet_plugin.models.read_verify import ReadVerify
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.models.window_model import TorchReader, WindowModel
from qanet_reader.text.requests import parse_request
from qanet_reader.text.words import SENTINEL


class _TokenAt(IndexField):
    """Points at the token that starts or ends at a character, whichever others are removed."""

    __slots__ = ("offset", "side")

    def __init__(self, side: str, offset: int | None, passage: TextField) -> None:
        self.side, self.offset = side, offset
        super().__init__(self.index_in(passage), passage)

    def index_in(self, passage: TextField) -> int:
        if self.offset is None:
            return 0
        words = ((i, t) for i, t in enumerate(passage.tokens) if t.idx != t.idx_end)
        return next((i for i, token in words if getattr(token, self.side) == self.offset), -1)

    def __eq__(self, other: object) -> bool:
        return self.offset == other.offset if isinstance(other, _TokenAt) else super().__eq__(other)


class InterpretablePredictor(Predictor):
    """`grad_input_1` is the passage, with its sentinel, and `grad_input_2` is the question."""

    model: WindowModel
    reader: SquadV2Reader

    @property
    def _explained(self) -> tuple[SpanReader, SquadV2Reader]:
        """Of a reader with a pretrained verifier, the reader."""
        model, reader = self.model, self.reader
        if isinstance(self.model, ReadVerify):
            model, reader = self.model.reader.model, self.model.reader.dataset_reader
        if not isinstance(model, SpanReader):
            raise InputError("Interpret needs a single span_reader. Interpret each member alone.")
        return model, reader

    @overrides
    def get_interpretable_layer(self) -> nn.Module:
        # After the layer norm, which would hide how much of a word's vector is there.
        return self._explained[0].network.words.token_vectors

    @overrides
    def get_interpretable_text_field_embedder(self) -> nn.Module:
        return self.get_interpretable_layer()  # Its vectors are of tokens, not of word pieces.

    @overrides
    def _json_to_instance(self, json_dict: JsonDict) -> Instance:
        """Of a text that needs several windows, the one with the best span: no other counts."""
        model, reader = self._explained
        with plugin_errors():
            example = replace(parse_request(json_dict), attention=False)
        instances = [self._indexed(instance) for instance in reader.instances(example)]
        window = None
        if instances:
            batch = batch_of_instances(instances, model.vocab, model.device)
            window = model.pipeline(reader.batch).span_candidates(batch)[0].window
        if window is None:
            raise InputError("There is nothing to interpret: the context is empty.")
        context, offsets = example.contexts[window.context_index], window.passage.offsets
        if len(batch.windows) > len(instances):
            context = context[offsets[0, 0] : offsets[-1, 1]]
        return next(reader.instances(replace(example, contexts=(context,))))

    @overrides
    def json_to_labeled_instances(self, inputs: JsonDict) -> list[Instance]:
        instance, (model, _) = self._json_to_instance(inputs), self._explained
        batch = batch_of_instances([self._indexed(instance)], model.vocab, model.device)
        outputs: dict[str, Any] = {"prediction": model.predict(batch)[0]}
        return self.predictions_to_labeled_instances(instance, outputs)

    @overrides(check_signature=False)
    def predictions_to_labeled_instances(
        self, instance: Instance, outputs: dict[str, Any]
    ) -> list[Instance]:
        labeled, prediction = instance.duplicate(), outputs["prediction"]
        passage = text_field(labeled, "passage")
        labeled.fields["span_start"] = _TokenAt("idx", prediction.start, passage)
        labeled.fields["span_end"] = _TokenAt("idx_end", prediction.end, passage)
        return [labeled]

    @overrides
    def get_gradients(self, instances: list[Instance]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Of the labels' loss by each token's vector. No weight, gradient or metric is changed."""
        copies, model = [self._indexed(instance) for instance in instances], self._explained[0]
        batch = batch_of_instances(copies, model.vocab, model.device)
        if (
            len(batch.windows) > min(len(copies), model.windows_per_pass)
            or "span_start" not in copies[0]
        ):
            raise InputError(
                "Gradients need labelled instances of one window each, as "
                f"json_to_labeled_instances gives them; at most {model.windows_per_pass} at a time."
            )
        vectors: list[Tensor] = []
        hook = self.get_interpretable_layer().register_forward_hook(
            lambda _, __, output: vectors.append(output.requires_grad_())
        )
        with hook, torch.enable_grad(), torch.backends.cudnn.flags(enabled=False):
            predictions = model.predict(batch, reader := TorchReader(model, with_loss=True))
            grads = torch.autograd.grad(reader.loss, vectors[::-1]) if vectors else ()
        if grads:
            passage, question = (grad[0].float().cpu().numpy() for grad in grads)
        else:  # An attack has removed every word.
            lengths = (len(copies[0][name]) for name in ("passage", "question"))
            passage, question = (np.zeros((len(copies), length, 1)) for length in lengths)
        restored = len(copies[0]["passage"]) - len(instances[0]["passage"])
        outputs = {
            "loss": reader.loss.detach(),
            "prediction": predictions,
            "best_span_str": [prediction.answer for prediction in predictions],
        }
        return {"grad_input_1": passage[:, restored:], "grad_input_2": question}, outputs

    def _indexed(self, instance: Instance) -> Instance:
        """A copy with its indexers. An attack may have removed any token, even the sentinel."""
        copy = instance.duplicate()
        copy.indexed, passage = False, text_field(copy, "passage")
        if not passage.tokens or passage.tokens[0].text != SENTINEL:
            passage.tokens = [sentinel_token(), *passage.tokens]
        for field in copy.values():
            if isinstance(field, _TokenAt):
                field.sequence_index = field.index_in(passage)
        self._explained[1].apply_token_indexers(copy)
        return copy
