import random

from recipes import sources, teacher_questions
from tests.support import example


def test_a_changed_word_is_one_that_the_passage_had_and_the_label_goes():
    context, chooser = "The planet has rings.", random.Random(0)
    asked = [example("Is it a planet?", context, "rings"), example("Is it a zebra?", context)]
    (changed,) = teacher_questions.with_one_word_changed(asked, chooser)
    word = changed.question.removeprefix("Is it a ").removesuffix("?")
    assert word in sources.common_words()
    assert word not in context
    assert (changed.id, changed.answers) == ("q-changed", None)
