"""Cuts a passage down to the sentences that bear on a question, which halves the cost of a step."""

from collections import Counter
from dataclasses import replace
from functools import lru_cache

from qanet_plugin.data.augment.stems import content_stems
from qanet_reader.text.examples import Answer, Example
from qanet_reader.text.sentences import sentences


@lru_cache(maxsize=4)
def _parts(context: str) -> tuple[list[tuple[int, int]], list[set[str]], Counter[str]]:
    places = sentences(context)
    stems = [content_stems(context[start:end]) for start, end in places]
    return places, stems, Counter(stem for sentence_stems in stems for stem in sentence_stems)


def shortened(example: Example, words: int = 55) -> Example:
    """The answer's sentence, and those most like the question, in their order.

    The example's answers need their offsets, and only the first is kept.
    """
    context, asked = example.contexts[0], content_stems(example.question)
    places, stems, counts = _parts(context)
    likeness = [
        sum(1 / counts[stem] for stem in sorted(sentence_stems & asked)) for sentence_stems in stems
    ]
    kept = [likeness.index(max(likeness))]
    if example.answers:
        text, start = example.answers[0].text, example.answers[0].start or 0
        kept = [i for i, (a, b) in enumerate(places) if a < start + len(text) and start < b]
    if kept[0]:
        likeness[kept[0] - 1] += 0.5  # It often names what a pronoun stands for.
    lengths = [len(context[a:b].split()) for a, b in places]
    for index in sorted(range(len(places)), key=lambda i: -likeness[i]):
        allowed = words * (1.4 if len(kept) == 1 else 1)
        if index not in kept and sum(lengths[i] for i in (*kept, index)) <= allowed:
            kept.append(index)

    short, answers = "", example.answers
    for index in sorted(kept):
        first, last = places[index]
        if short:
            short += context[places[index - 1][1] : first]
        if example.answers and index == kept[0]:
            answers = (Answer(text, len(short) + start - first),)
        short += context[first:last]
    return replace(example, contexts=(short,), answers=answers, plausible_answers=())
