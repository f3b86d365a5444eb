"""Puts labelled questions into harder or other surroundings. The labels follow by construction."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from more_itertools import chunked
from sklearn.feature_extraction.text import TfidfVectorizer

from qanet_plugin.data.augment.specifiers import ORDINALS
from qanet_plugin.data.augment.stems import WORD, content_stems
from qanet_plugin.data.augment.twins import Twin, make_twins
from qanet_reader.text.examples import Answer, Example
from qanet_reader.text.sentences import sentences

_ASKING = re.compile(r"\b(how (many|much|long|old)|wh(at|ich|o|om|ose|en|ere|y)|how)\b", re.I)
_HELPING = re.compile(r"\b(did|does|do|is|was|are|were|has|have|had|can)\b ?")


def asking_words(question: str) -> str:
    match = _ASKING.search(question)
    return match[0].lower() if match else ""


def _answer(example: Example) -> tuple[str, int]:
    text, start = (example.answers or ())[0]
    return text, start or 0


def beside_search_results(
    asked: list[Example], pool: list[Example], chooser: random.Random
) -> Iterator[Example]:
    """Each question with a passage that a search ranks beside its own, without its answer."""
    passages = list(dict.fromkeys(example.contexts[0] for example in pool))
    search = TfidfVectorizer(sublinear_tf=True, stop_words="english", dtype=np.float32)
    index = search.fit_transform(passages).T.tocsr()
    for some in chunked(asked, 1000):
        ranked = search.transform([example.question for example in some]) @ index
        for example, row in zip(some, ranked, strict=True):
            best = (passages[at] for at in row.indices[np.argsort(-row.data)[:5]])
            answer = content_stems(_answer(example)[0])
            if answer and (others := [text for text in best if not answer & content_stems(text)]):
                yield Example(example.id, example.question, (chooser.choice(others[:3]),), ())


def with_distraction(examples: list[Example], chooser: random.Random) -> Iterator[Example]:
    """A sentence is added that answers the question's twin, with another question's answer."""

    def kind(example: Example) -> tuple[object, bool, bool]:
        text = _answer(example)[0]
        return asking_words(example.question), text[0].isupper(), text[0].isdigit()

    answers = defaultdict(list)
    for example in examples:
        answers[kind(example)].append(_answer(example)[0])
    for twin in make_twins(examples, rate=1, seed=chooser.randrange(2**30)):
        example = twin.original
        (text, start), context = _answer(example), example.contexts[0]
        false = chooser.choice(answers[kind(example)])
        added = _altered_sentence(twin, false) if chooser.random() < 0.4 else None
        if not (added := added or statement(twin.example.question, false)) or text in added:
            continue
        edges = [at for at, _ in sentences(context) if not start < at < start + len(text)]
        if (at := chooser.choice([*edges, *[len(context)] * 2])) == len(context):
            context = f"{context} {added}"
        else:
            context = f"{context[:at]}{added} {context[at:]}"
        moved = Answer(text, start + (at <= start) * (len(added) + 1))
        yield Example(example.id, example.question, (context,), (moved,))


def statement(question: str, answer: str) -> str | None:
    if not (asking := _ASKING.search(question := question.strip(" ?"))):
        return None
    before, after = question[: asking.start()], question[asking.end() :]
    helping = _HELPING.search(after)
    if len(before.split()) > 1 or not helping or len(after[: helping.start()].split()) > 3:
        text = f"{before}{answer}{after}"
    else:
        verb = "" if helping[0].startswith("d") else helping[0]
        joint = "in " * (asking[0].lower() in ("when", "where") or bool(before))
        text = f"{after[helping.end() :]} {verb}{joint}{answer}"
    text = text.strip()
    return f"{text[0].upper()}{text[1:]}."


def _altered_sentence(twin: Twin, answer: str) -> str | None:
    """The answer's own sentence, with the twin's specifier and another answer."""
    old, new = twin.original.question, twin.example.question
    first = new.find(twin.replacement)
    swapped = old[first : first + len(old) - len(new) + len(twin.replacement)]
    (text, start), context = _answer(twin.original), twin.original.contexts[0]
    sentence = next((context[a:b] for a, b in sentences(context) if a <= start < b), "")
    if not swapped or swapped in text or swapped not in sentence or text not in sentence:
        return None
    return sentence.replace(swapped, twin.replacement).replace(text, answer)


def as_records(examples: list[Example], chooser: random.Random) -> Iterator[Example]:
    """A passage's answers as `key: value` lines or as a list, with keys from their questions."""
    by_passage: dict[tuple[str, ...], dict[str, Example]] = defaultdict(dict)
    for example in examples:
        by_passage[example.contexts][_answer(example)[0]] = example
    for by_answer in by_passage.values():
        entries, taken = [], set[str]()
        for example in by_answer.values():
            others = " ".join(e.question for e in by_answer.values() if e is not example)
            shared = content_stems(others) | taken
            words = [w for w in WORD.findall(example.question) if content_stems(w) - shared]
            if words and len(_answer(example)[0]) < 50:
                entries.append((" ".join(words[: chooser.choice((1, 2, 2, 3))]), example))
                taken |= content_stems(entries[-1][0])
        if len(entries) < 3:
            continue
        chooser.shuffle(entries)
        form = chooser.choice(("{}: ", "{}: ", "- {}: ", "* **{}**: ", "{} = ", "| {} | "))
        spell = chooser.choice((str.lower, str.capitalize))
        shown = entries[1:7] if chooser.random() < 0.2 else entries[:6]
        text, answers = "", ()  # type: str, tuple[Answer, ...]
        for key, example in chooser.sample(shown, len(shown)):
            text += form.format(spell(key))
            if example is entries[0][1]:
                answers = (Answer(_answer(example)[0], len(text)),)
            text += _answer(example)[0] + " |" * form.startswith("|") + "\n"
        yield replace(entries[0][1], contexts=(text,), answers=answers)


def as_steps(example: Example, chooser: random.Random) -> Example | None:
    """The passage's first words of each sentence as numbered steps, and a question about one."""
    context = example.contexts[0]
    items = [
        " ".join(context[a:b].rstrip(".").split()[: chooser.randint(3, 9)])
        for a, b in sentences(context)
    ]
    names = [word for word in WORD.findall(context) if len(word) > 5]
    if len(items := [item for item in items if len(item.split()) > 2][:6]) < 3 or not names:
        return None
    kind = chooser.choice(("guide", "checklist", "procedure", "plan"))
    title = f"{chooser.choice(names).capitalize()} {kind}"
    text = (
        title + "\n" + "".join(f"\n{number}. {item}" for number, item in enumerate(items, start=1))
    )
    wanted, unit = (
        chooser.randrange(len(items) + (chooser.random() < 0.5)),
        chooser.choice(("step", "step", "item", "point")),
    )
    ordinal = ORDINALS[0][wanted]
    asked = chooser.choice((f"{unit} {wanted + 1}", f"the {ordinal} {unit}"))
    question = chooser.choice(
        ("What is {} of the {}?", "What is {} in the {}?", "What does {} of the {} say?")
    )
    answers = tuple(
        Answer(item, text.index(f"\n{wanted + 1}. ") + 4) for item in items[wanted:][:1]
    )
    return Example(
        example.id, question.format(asked, title.lower()), (text,), answers, headings=(title,)
    )


def as_list(example: Example, chooser: random.Random) -> Example | None:
    """The passage's sentences as items with no full stop, under a heading."""
    (text, start), context = _answer(example), example.contexts[0]
    names = [word for word in WORD.findall(context) if word.istitle() and len(word) > 3]
    listed = chooser.choice(("## {}\n\n", "{}\n", "{}:\n")).format(
        chooser.choice(names or ["Notes"])
    )
    mark, moved = chooser.choice(("- ", "* ", "\u2022 ", "{}. ")), None
    for number, (first, last) in enumerate(sentences(context), start=1):
        listed += mark.format(number)
        item = context[first:last].rstrip(".")
        if first <= start and start + len(text) <= first + len(item):
            moved = Answer(text, len(listed) + start - first)
        listed += item + "\n"
    return replace(example, contexts=(listed,), answers=(moved,)) if moved else None
