"""The archives in fixtures/archives are never regenerated: they stand for users' stored models."""

import json

import pytest

from qanet_plugin import Reader
from tests.support import FIXTURES

FOLDER = FIXTURES / "archives"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_archive_gives_the_answers_that_it_gave_when_it_was_saved(name, backend):
    reader = Reader.load(FOLDER / name)
    for case in EXPECTED[name]:
        found = reader.answer(case["question"], case["context"])
        assert (found.answer, found.best_candidate) == (case["answer"], case["best_candidate"])
        assert found.no_answer_probability == pytest.approx(case["no_answer_probability"], rel=1e-2)
        assert found.candidates[0].score == pytest.approx(case["best_score"], rel=1e-2)
