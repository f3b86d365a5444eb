"""Vocabularies that hold more than the data's words."""

from collections.abc import Iterable
from typing import Optional

from allennlp.data import Instance, Vocabulary

from qanet_plugin.archives.loading import opened_archive
from qanet_plugin.data.formats.vectors import first_words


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


@Vocabulary.register("extend_archive", constructor="from_archive_and_instances")
class ExtendedVocabulary(Vocabulary):
    """An archive's vocabulary, followed by the new words of the data."""

    @classmethod
    def from_archive_and_instances(
        cls, instances: Iterable[Instance], pretrained_file: str
    ) -> Vocabulary:
        with opened_archive(pretrained_file) as contents:
            vocab = contents.vocabulary()
        vocab.extend_from_instances(instances)
        return vocab
