"""The verifier that reads an excerpt: a pretrained transformer."""

from typing import Any

from allennlp.common import Params, Registrable
from overrides import overrides
from torch import nn

from qanet_plugin.archives.settings import use_own_transformer
from qanet_plugin.errors import InputError
from qanet_plugin.models.transformer.loading import load_transformer
from qanet_plugin.modules.extractive import Extractive
from qanet_reader.text.pieces import PieceCutter


class ExcerptVerifier(nn.Module, Registrable):
    """From a question and an excerpt: span scores, a no-answer score and maybe a relevance."""

    network: Extractive
    cutter: PieceCutter
    is_pretrained = True  # False while its weights are still to come from an archive.


@ExcerptVerifier.register("pretrained")
class PretrainedVerifier(ExcerptVerifier):
    """Any Hugging Face encoder, ranker or reader. Its embeddings and `frozen_blocks` stay."""

    def __init__(
        self,
        *,
        model_name: str,
        frozen_blocks: int = 0,
        dropout: float = 0.0,
        load_weights: bool = True,
    ) -> None:
        super().__init__()
        self.network, self.cutter = load_transformer(model_name, load_weights)
        self.is_pretrained, transformer = load_weights, self.network.transformer
        depth = transformer.config.num_hidden_layers
        lists = (
            m for m in transformer.modules() if isinstance(m, nn.ModuleList) and len(m) == depth
        )
        if not 0 <= frozen_blocks <= len(blocks := next(lists, nn.ModuleList())):
            raise InputError(
                f"verifier: frozen_blocks must be from 0 to {len(blocks)}, not {frozen_blocks}."
            )
        if not 0 <= dropout < 1:
            raise InputError(f"verifier: dropout must be at least 0 and below 1, not {dropout}.")
        embeddings = getattr(
            transformer.base_model, "embeddings", transformer.get_input_embeddings()
        )
        for frozen in (embeddings, blocks[:frozen_blocks]):
            frozen.requires_grad_(False)
        for module in transformer.modules():
            if isinstance(module, nn.Dropout):
                module.p = dropout

    @classmethod
    @overrides(check_signature=False)
    def from_params(cls, params: Params, *args: Any, **extras: Any) -> "PretrainedVerifier":
        use_own_transformer(params, extras.get("serialization_dir"))
        return super().from_params(params, *args, **extras)
