import pytest
from hypothesis import given
from hypothesis import strategies as st

from qanet_plugin import Reader, SquadV2Reader
from qanet_reader.text.examples import Example
from tests.support import TINY_ARCHIVE, URANUS

PASSAGE = "The university paid. In 1990 the University of Bath, and NASA, left the U.S. for Große."


def read_as(question, version, **settings):
    reader = SquadV2Reader(text_version=version, **settings)
    batch = reader.batch([Example(0, question, (PASSAGE,))])
    words = [token.text for token in batch.corpus.tokens(batch.windows[0].question)]
    assert words == [token.text for token in reader.text_to_instance(question, PASSAGE)["question"]]
    return " ".join(words)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("typed", [str.lower, str.upper, str.title])
@pytest.mark.parametrize("end", ["", "?", " ??", "."])
def test_a_question_takes_its_passages_case(version, typed, end):
    question = typed("did the University of Bath and NASA leave Große in the U.S.") + end
    expected = "Did the University of Bath and NASA leave Große in the U.S. ?"
    assert read_as(question, version) == expected


@pytest.mark.parametrize("question", ["Who is Oskar Venn ?", "Did Pluto pay nasa", "Was it Bath ?"])
def test_version_1_leaves_a_question_whose_case_tells_names(question):
    assert read_as(question, 1) == question


@given(st.text("aAßéİ1.' -", min_size=1).filter(str.strip))
def test_version_2_reads_any_question_alike_in_any_case(question):
    forms = (question, question.upper() + "?", question.lower() + " !", question.swapcase())
    assert len({read_as(form, 2) for form in forms}) == 1


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("a b c d e f g h i j", "d e f g h i j ?"),
        ("We went away last year. It rained. Who paid?", "who paid ?"),
        ("We went away last year. Who paid? Thank you.", "who paid ? thank you ?"),
    ],
)
def test_a_long_question_keeps_its_end(question, expected):
    assert read_as(question, 2, max_question_length=8) == expected


def test_a_new_model_gives_one_result_however_the_question_is_typed(trained):
    reader, question = Reader.load(trained("qanet_small")), "When did Pluto pass Uranus?"
    results = [reader.answer(typed, URANUS) for typed in (question, question.lower()[:-1])]
    assert results[0] == results[1]


def test_an_ensembles_members_each_read_their_own_form(trained, tmp_path, allennlp):
    members, data = (
        [trained("qanet_small"), TINY_ARCHIVE],
        TINY_ARCHIVE.parent.parent / "dev-v2.0.json",
    )
    allennlp("squad-ensemble", *members, "--data", data, "--output-file", tmp_path / "both")
    *singles, both = (
        Reader.load(path).answer("Who found Pluto", URANUS).no_answer_probability
        for path in (*members, tmp_path / "both")
    )
    assert both == pytest.approx(sum(singles) / 2, abs=1e-6)
