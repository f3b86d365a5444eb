import re

import pytest

from qanet_plugin.data.augment.specifiers import find_specifiers
from qanet_plugin.data.augment.twins import make_twins
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.data.tokens import tokenize
from tests.support import TRAIN, example

EXAMPLES = read_examples(TRAIN)


def twins_of(question, context, **settings):
    asked = example(question, context, context.split()[0])
    return [
        twin for seed in range(20) for twin in make_twins([asked], rate=1, seed=seed, **settings)
    ]


def test_specifiers_are_found_by_kind():
    question = "Did New York gain 1,500 people in May 1990 or the 1920s, its first year?"
    assert [(s.kind, question[s.start : s.end]) for s in find_specifiers(question)] == [
        ("name", "New York"),
        ("opposite", "gain"),
        ("number", "1,500"),
        ("date", "May"),
        ("date", "1990"),
        ("date", "1920s"),
        ("ordinal", "first"),
    ]


@pytest.mark.parametrize(
    ("question", "context", "pattern"),
    [
        ("What lies North?", "Hills lie north.", r"What lies South\?"),
        ("Who won in 2002?", "Brazil won in 2002.", r"Who won in (19|20)\d\d\?"),
        ("What has 88 keys?", "Pianos have 88 keys.", r"What has \d\d keys\?"),
        ("Who came third?", "Chile came third.", r"Who came (first|second|\w+th)\?"),
    ],
)
def test_one_specifier_changes_and_the_old_answer_becomes_the_plausible_one(
    question, context, pattern
):
    twins = twins_of(question, context)
    assert twins
    for twin in twins:
        assert re.fullmatch(pattern, twin.example.question)
        assert twin.example.question != question
        assert (twin.example.answers, twin.example.plausible_answers) == ((), twin.original.answers)


def test_no_twin_if_the_passage_lacks_the_word_or_holds_its_replacement():
    assert not twins_of("What lies north?", "Hills lie above.")
    assert not twins_of("What lies north?", "Hills lie north and plains south.")


def test_replacements_are_seeded_and_absent_from_the_passage():
    twins = make_twins(EXAMPLES, rate=1, seed=1)
    assert twins == make_twins(EXAMPLES, rate=1, seed=1) != make_twins(EXAMPLES, rate=1, seed=2)
    assert "name" in {twin.kind for twin in twins}
    for twin in twins:
        passage = {word.lower() for word, _, _ in tokenize(twin.example.contexts[0])}
        assert not passage & set(twin.replacement.lower().split())


def test_the_probe_never_puts_in_a_name_or_number_that_training_does():
    def replacements(held_out):
        made = (make_twins(EXAMPLES, rate=1, seed=seed, held_out=held_out) for seed in range(40))
        return {
            t.replacement for twins in made for t in twins if t.kind not in ("ordinal", "opposite")
        }

    assert replacements(True)
    assert replacements(False)
    assert not replacements(True) & replacements(False)


def test_only_a_training_reader_adds_twins():
    added = len(make_twins(EXAMPLES, rate=1, seed=0))
    assert (
        len(SquadV2Reader(training=True, twin_rate=1).read_all(TRAIN).examples) == 30 + added > 30
    )
    assert len(SquadV2Reader(twin_rate=1).read_all(TRAIN).examples) == 30
