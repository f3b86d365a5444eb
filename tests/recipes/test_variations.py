import random

import pytest

from qanet_plugin.data.augment.shortening import shortened
from qanet_plugin.data.formats.squad import read_examples
from recipes import variations
from tests.support import TRAIN, example

ANSWERABLE = [own for own in read_examples(TRAIN) if own.answers]


@pytest.mark.parametrize(
    "change",
    [
        lambda examples, _: (shortened(own, words=15) for own in examples),
        lambda examples, chooser: filter(None, (variations.as_list(e, chooser) for e in examples)),
        variations.with_distraction,
        variations.as_records,
    ],
)
def test_an_answer_moves_with_its_text(change):
    changed = [own for own in change(ANSWERABLE, random.Random(0)) if own.answers]
    assert {own.contexts for own in changed} - {own.contexts for own in ANSWERABLE}
    for own in changed:
        assert own.contexts[0].startswith(*own.answers[0])


def test_shortening_keeps_the_answers_sentence_and_the_one_most_like_the_question():
    context = "Cats sleep a lot. The ferry is old. Dogs bark at night. Rain fell. It sank in 1950."
    short = shortened(example("When did the old ferry sink?", context, "1950"), words=8)
    assert short.contexts == ("The ferry is old. It sank in 1950.",)


def test_a_searchs_neighbour_lacks_the_answer():
    pool = [example("Who built the ferry?", "Tern built the ferry.", "Tern")]
    pool += [example("?", text) for text in ("Tern sold the ferry.", "The ferry is old.", "Rain.")]
    (made,) = variations.beside_search_results(pool[:1], pool, random.Random(0))
    assert (made.contexts, made.answers) == (("The ferry is old.",), ())


def test_a_step_is_asked_for_by_its_number_and_one_past_the_last_has_no_answer():
    own = example("?", "Loosen the four screws. Lift the cover off. Replace the filter inside.")
    made = [variations.as_steps(own, random.Random(seed)) for seed in range(40)]
    firsts = {("1", "first"): "Loosen", ("2", "second"): "Lift", ("3", "third"): "Replace"}
    assert {bool(steps.answers) for steps in made} == {True, False}
    for steps in made:
        wanted = [word for names, word in firsts.items() if {*names} & {*steps.question.split()}]
        assert [text.split()[0] for text, _ in steps.answers] == wanted
        assert all(steps.contexts[0].startswith(*answer) for answer in steps.answers)
