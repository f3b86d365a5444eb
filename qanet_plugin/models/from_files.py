"""The registered forms of the modules that can start from a file, which a module never reads.

AllenNLP removes `pretrained_file` when it loads an archive, whose weights hold what the file gave.
"""

from functools import partial
from typing import Any, Optional

import torch
from allennlp.data import Vocabulary
from allennlp.modules import TokenEmbedder
from overrides import overrides

from qanet_plugin.archives.loading import opened_archive
from qanet_plugin.data.formats.vectors import load_vectors
from qanet_plugin.errors import InputError
from qanet_plugin.modules.embedders.char_cnn import CharCnn
from qanet_plugin.modules.embedders.word_vectors import VectorSource, WordVectors
from qanet_plugin.modules.verifier.base import Verifier
from qanet_plugin.modules.verifier.transformer import TransformerVerifier


def _source(file: Optional[str], width: int, normalize: bool) -> Optional[VectorSource]:
    return partial(load_vectors, file, width=width, normalize=normalize) if file else None


@TokenEmbedder.register("word_vectors")
class WordVectorsFromFile(WordVectors):
    def __init__(
        self,
        vocab: Vocabulary,
        *,
        embedding_dim: int = 300,
        pretrained_file: Optional[str] = None,
        normalize: bool = False,
        dropout: float = 0.0,
        vocab_namespace: str = "tokens",
    ) -> None:
        source = _source(pretrained_file, embedding_dim, normalize)
        super().__init__(vocab, embedding_dim, vocab_namespace, source, dropout)
        self._normalize = normalize
        self._namespace = vocab_namespace

    @overrides
    def extend_vocab(
        self,
        extended_vocab: Vocabulary,
        vocab_namespace: Optional[str] = None,
        extension_pretrained_file: Optional[str] = None,
        model_path: Optional[str] = None,
    ) -> None:
        self.add_words(
            extended_vocab.get_token_to_index_vocabulary(vocab_namespace or self._namespace),
            _source(extension_pretrained_file, self.output_dim, self._normalize),
        )

    def reload(self, vocab: Vocabulary, source: str) -> None:
        """Every word's vector anew. Packing has kept only the directions that a reader read."""
        words = list(vocab.get_token_to_index_vocabulary(self._namespace))
        self.weight.data.copy_(load_vectors(source, words, self.output_dim, self._normalize)[0])


@TokenEmbedder.register("char_cnn")
class CharCnnFromFile(CharCnn):
    """`pretrained_file` starts the characters that it has from vectors in GloVe's format."""

    def __init__(
        self, vocab: Vocabulary, *, pretrained_file: Optional[str] = None, **kwargs: Any
    ) -> None:
        super().__init__(vocab, **kwargs)
        if pretrained_file:
            characters = list(vocab.get_token_to_index_vocabulary(self.namespace))
            vectors, has_vector = load_vectors(
                pretrained_file, characters, self.embedding.output_dim
            )
            with torch.no_grad():
                self.embedding.weight[has_vector] = vectors[has_vector]


@Verifier.register("transformer")
class TransformerVerifierFromFile(TransformerVerifier):
    """`pretrained_file`, an archive of a `verifier_lm`, gives the blocks their first weights."""

    def __init__(self, *, pretrained_file: Optional[str] = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if pretrained_file:
            with opened_archive(pretrained_file) as contents:
                weights = contents.weights().items()
            body = {
                name.removeprefix("body."): w for name, w in weights if name.startswith("body.")
            }
            expected = {name: weight.shape for name, weight in self.body.state_dict().items()}
            if {name: weight.shape for name, weight in body.items()} != expected:
                raise InputError(
                    f"{pretrained_file}: this is not a verifier_lm of the verifier's sizes."
                )
            self.body.load_state_dict(body)
