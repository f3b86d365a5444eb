"""Content words, for making questions and passages."""

import regex
from spacy.lang.en.stop_words import STOP_WORDS

from qanet_reader.text.words import stem

WORD = regex.compile(r"\w+")


def content_stems(text: str) -> set[str]:
    return {stem(word) for word in WORD.findall(text.lower()) if word not in STOP_WORDS}
