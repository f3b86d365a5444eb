import json

import pytest
from allennlp.common import Params
from allennlp.models import load_archive

from qanet_plugin import Reader
from qanet_plugin.archives.locating import SHIPPED
from tests.support import FIXTURES, INPUTS, ROOT, TRAIN, URANUS, read_lines


@pytest.fixture(scope="module", params=SHIPPED)
def shipped(request):
    return Reader.load(request.param)


@pytest.mark.parametrize(("name", "mebibytes"), [("qanet-small", 16), ("qanet-distilled", 24)])
def test_it_is_small_and_holds_100_000_word_vectors(name, mebibytes):
    vectors = load_archive(SHIPPED[name]).model.network.words.word_vectors.weight
    assert vectors.any(1).sum() >= 100_000
    assert SHIPPED[name].stat().st_size <= mebibytes * 2**20


def test_qanet_small_was_trained_by_its_config():
    stored = load_archive(SHIPPED["qanet-small"]).config.as_dict(quiet=True)
    del stored["model"]["calibration"]
    config = Params.from_file(ROOT / "training_configs/qanet_small.jsonnet").as_dict(quiet=True)
    for reader in ("dataset_reader", "validation_dataset_reader"):
        del config[reader]["text_version"]  # It has version 1.
    assert {key: stored[key] for key in config} == config


@pytest.mark.parametrize("name", ["distilled", "verified"])
def test_it_holds_its_configs_training_settings(name):
    stored = load_archive(SHIPPED[f"qanet-{name}"]).config.as_dict(quiet=True)
    config = Params.from_file(ROOT / f"recipes/qanet_{name}.jsonnet").as_dict(quiet=True)
    for key in ("dataset_reader", "data_loader", "trainer"):
        assert stored[key] == config[key]


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("When was Uranus discovered?", "1781"),
        ("Who discovered Uranus?", "William Herschel"),
        ("When was Pluto discovered?", ""),
        ("Who discovered Uranus in 1791?", ""),
    ],
)
def test_it_answers_and_declines(shipped, question, answer):
    assert shipped.answer(question, URANUS).answer == answer


@pytest.mark.parametrize("place", [0, 20, 40])
def test_it_finds_one_sentence_in_a_long_document(shipped, place):
    articles = json.loads(TRAIN.read_text())["data"]
    passages = [p["context"] for article in articles for p in article["paragraphs"]]
    document = (passages * 7)[:40]
    document.insert(place, "Clyde Tombaugh discovered Pluto in 1930.")
    assert shipped.answer("Who discovered Pluto?", " ".join(document)).answer == "Clyde Tombaugh"


def test_the_answer_command_uses_the_verified_one(allennlp):
    printed = allennlp("answer", "When was Uranus discovered?", FIXTURES / "uranus.txt", "--json")
    found = Reader.load("qanet-verified").answer(
        "When was Uranus discovered?", (FIXTURES / "uranus.txt").read_text()
    )
    assert json.loads(printed)["score"] == pytest.approx(found.score, abs=0.005)


# What each may get wrong. docs/model-card.md states these as their limits.
LIMITS = {
    "qanet-small": {"near-miss"},
    "qanet-distilled": {"near-miss", "casual-question", "brackets"},
    "qanet-verified": set(),
}


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        *(("capitals", "1926"), ("title-case", "to discuss the harbour"), ("casual-question", "")),
        *(("line-breaks", "Leeds"), ("hyphenation", "Oskar Venn"), ("soft-hyphen", "Oskar Venn")),
        *(("ligature", "1988"), ("glued", "1926"), ("long-question", "Oskar Venn")),
        *(("brackets", "(555) 010-0199"), ("colour", "1781"), ("near-miss", "")),
    ],
)
def test_it_reads_text_as_people_have_it(shipped, name, answer, request):
    (line,) = read_lines(INPUTS / f"{name}.jsonl")
    found = shipped.predictor.predict_json(line)
    assert found["answer"] == line["context"][found["start"] : found["end"] or 0]
    is_limit = name in LIMITS[request.node.callspec.params["shipped"]]
    assert is_limit or found["answer"] == answer
    assert found.get("question_truncated", False) == (name == "long-question")
