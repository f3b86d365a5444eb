"""Token indexers for words and for their characters."""

import torch
from allennlp.data import Token, TokenIndexer, Vocabulary
from allennlp.data.token_indexers import SingleIdTokenIndexer, TokenCharactersIndexer
from allennlp.data.token_indexers.token_indexer import IndexedTokenList
from overrides import overrides


@TokenIndexer.register("cased_word")
class CasedWordIndexer(SingleIdTokenIndexer):
    """Like `single_id`, but a word outside the vocabulary falls back to its lower-case form."""

    def __init__(self, *, namespace: str = "tokens") -> None:
        super().__init__(namespace)
        self.namespace: str = namespace

    @overrides
    def tokens_to_indices(
        self, tokens: list[Token], vocabulary: Vocabulary
    ) -> dict[str, list[int]]:
        known = vocabulary.get_token_to_index_vocabulary(self.namespace)
        words = (word if word in known else word.lower() for word in map(Token.ensure_text, tokens))
        return {"tokens": [vocabulary.get_token_index(word, self.namespace) for word in words]}


@TokenIndexer.register("first_characters")
class FirstCharactersIndexer(TokenIndexer):
    """The first `max_length` characters of each word, padded to that length."""

    def __init__(self, *, namespace: str = "token_characters", max_length: int = 16) -> None:
        super().__init__()
        self.namespace = namespace
        self.max_length = max_length

    @overrides
    def count_vocab_items(self, token: Token, counter: dict[str, dict[str, int]]) -> None:
        for character in token.ensure_text()[: self.max_length]:
            counter[self.namespace][character] += 1

    @overrides
    def tokens_to_indices(self, tokens: list[Token], vocabulary: Vocabulary) -> IndexedTokenList:
        known = vocabulary.get_token_to_index_vocabulary(self.namespace)
        unknown = vocabulary.get_token_index("no character", self.namespace)
        words = (token.ensure_text()[: self.max_length] for token in tokens)
        return {"token_characters": [[known.get(c, unknown) for c in word] for word in words]}

    @overrides
    def get_empty_token_list(self) -> IndexedTokenList:
        return {"token_characters": []}

    @overrides
    def as_padded_tensor_dict(
        self, tokens: IndexedTokenList, padding_lengths: dict[str, int]
    ) -> dict[str, torch.Tensor]:
        padded = torch.zeros(padding_lengths["token_characters"], self.max_length, dtype=torch.long)
        for row, word in zip(padded.numpy(), tokens["token_characters"], strict=False):
            row[: len(word)] = word
        return {"token_characters": padded}


def tag_read_by(indexer: TokenIndexer) -> str | None:
    """The attribute of a token that a `single_id` indexer reads, if that is not its text."""
    name = indexer._feature_name if isinstance(indexer, SingleIdTokenIndexer) else "text"
    return None if name == "text" else name


def indexes_word_by_word(indexer: TokenIndexer) -> bool:
    """Whether it is known to give one row for each token, from that token's spelling alone."""
    known = (CasedWordIndexer, FirstCharactersIndexer, SingleIdTokenIndexer, TokenCharactersIndexer)
    adds_tokens = getattr(indexer, "_start_tokens", None) or getattr(indexer, "_end_tokens", None)
    return type(indexer) in known and not adds_tokens and not tag_read_by(indexer)
