"""The vocabulary and the embedder that are made from a source of word vectors."""

import logging
from collections.abc import Iterable
from typing import Optional

import numpy as np
import torch
from allennlp.data import Instance, Vocabulary
from allennlp.modules import Embedding, TokenEmbedder
from overrides import overrides

from qanet_plugin.data.files import expand
from qanet_plugin.data.vector_files import first_words, read_vectors
from qanet_plugin.errors import InputError

logger = logging.getLogger(__name__)

# The centre is the mean of the source's most frequent words, so it is the same for any vocabulary.
_CENTRE_WORDS = 20_000


@Vocabulary.register("with_frequent_words", constructor="from_instances_and_vectors")
class FrequentWordsVocabulary(Vocabulary):
    """The words of the data, and the most frequent words of a source of vectors."""

    @classmethod
    def from_instances_and_vectors(
        cls,
        instances: Iterable[Instance],
        pretrained_file: str = "$WORD_VECTORS",
        num_frequent_words: int = 100_000,
        namespace: str = "tokens",
        min_count: Optional[dict[str, int]] = None,
    ) -> Vocabulary:
        # No token holds a space, so an entry with one could never be used.
        words = [w for w in first_words(pretrained_file, num_frequent_words) if w.split() == [w]]
        return cls.from_instances(
            instances, min_count=min_count or {}, tokens_to_add={namespace: words}
        )


def load_vectors(
    source: str, words: list[str], width: int, normalize: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Vectors (words, width) and which were found. A cased word falls back to its lower case."""
    frequent = first_words(source, _CENTRE_WORDS) if normalize else []
    vectors = read_vectors(source, width, {*words, *map(str.lower, words), *frequent})
    table, found = np.zeros((len(words), width), np.float32), np.zeros(len(words), bool)
    centre = np.mean([vectors[word] for word in frequent], axis=0) if frequent else 0
    for row, word in enumerate(words):
        if (vector := vectors.get(word, vectors.get(word.lower()))) is not None:
            table[row], found[row] = vector - centre, True
    if not found.any():
        raise InputError(f"{expand(source)}: it has a vector for none of the {len(words)} words.")
    logger.info("%s: found vectors for %d of %d words", expand(source), found.sum(), len(words))
    if normalize:
        table /= np.sqrt(np.einsum("ij,ij->i", table, table)).clip(1e-12)[:, None]
    return torch.from_numpy(table), torch.from_numpy(found)


def _correction(theirs: torch.Tensor, ours: torch.Tensor) -> torch.Tensor:
    """The matrix C for which `theirs + theirs @ C` is closest to `ours`, where we have a vector."""
    theirs = theirs * ours.any(1, keepdim=True)
    return (theirs.T @ theirs).pinverse(1e-6) @ (theirs.T @ (ours - theirs))


def _unpack(module: Embedding, state: dict[str, torch.Tensor], prefix: str, *_: object) -> None:
    """`squad-pack` stores the vectors as the product of small whole numbers and a basis."""
    if f"{prefix}codes" in state:
        state[f"{prefix}weight"] = state.pop(f"{prefix}codes").float() @ state.pop(f"{prefix}basis")


@TokenEmbedder.register("word_vectors")
class WordVectors(Embedding):
    """Frozen word vectors. A word that has none is zero, like a word outside the vocabulary.

    AllenNLP removes `pretrained_file` when it loads an archive, whose weights hold the vectors.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        *,
        embedding_dim: int = 300,
        pretrained_file: Optional[str] = None,
        normalize: bool = False,
        vocab_namespace: str = "tokens",
    ) -> None:
        words = list(vocab.get_token_to_index_vocabulary(vocab_namespace))
        if pretrained_file:
            weight, _ = load_vectors(pretrained_file, words, embedding_dim, normalize)
        else:
            weight = torch.zeros(len(words), embedding_dim)
        super().__init__(
            embedding_dim,
            weight=torch.FloatTensor(weight),
            trainable=False,
            vocab=vocab,
            vocab_namespace=vocab_namespace,
        )
        self._normalize = normalize
        self._namespace = vocab_namespace
        self.register_load_state_dict_pre_hook(_unpack)

    @overrides
    def extend_vocab(
        self,
        extended_vocab: Vocabulary,
        vocab_namespace: Optional[str] = None,
        extension_pretrained_file: Optional[str] = None,
        model_path: Optional[str] = None,
    ) -> None:
        """New words get their vector from the given source, or else what they had before.

        The source need not be the one that the model was trained with: it is mapped onto ours.
        """
        namespace = vocab_namespace or self._namespace
        known = extended_vocab.get_token_to_index_vocabulary(namespace)
        if not (words := list(known)[len(self.weight) :]):
            return
        rows = [known.get(word.lower(), 0) for word in words]
        extra = self.weight[[row if row < len(self.weight) else 0 for row in rows]]
        if extension_pretrained_file:
            vectors, found = load_vectors(
                extension_pretrained_file, list(known), self.output_dim, self._normalize
            )
            old, new = found.split([len(self.weight), len(words)])
            theirs, ours = vectors[: len(self.weight)][old], self.weight.cpu()[old]
            added = vectors[len(self.weight) :][new]
            extra[new] = (added + added @ _correction(theirs, ours)).to(extra)
        self.weight = torch.nn.Parameter(torch.cat([self.weight, extra]), requires_grad=False)
        self.num_embeddings = len(self.weight)
