import json

import pytest

from qanet_plugin.data.formats.squad import read_examples
from tests.support import DEV, TINY_ARCHIVE, TRAIN, URANUS, flat, read_lines, write_lines

ASK = {"question": "When was Uranus discovered?", "context": URANUS}


@pytest.fixture
def predict(tmp_path, allennlp):
    def run(path, *options):
        allennlp("predict", TINY_ARCHIVE, path, "--output-file", tmp_path / "out.jsonl", *options)
        return read_lines(tmp_path / "out.jsonl")

    return run


def test_a_line_has_the_documented_fields(tmp_path, predict):
    asked = [
        ASK | {"id": {"any": ["JSON", None]}},
        {"question": "Who discovered Neptune?", "passage": URANUS, "top_k": 2},
        {"question": ASK["question"], "contexts": ["", URANUS]},
    ]
    answered, declined, several = predict(write_lines(tmp_path / "in.jsonl", asked))
    span = {"answer": "1781", "start": 38, "end": 42, "score": pytest.approx(1, abs=0.01)}
    assert answered == span | {
        "id": {"any": ["JSON", None]},
        "no_answer_probability": pytest.approx(0, abs=0.01),
        "candidates": [span],
        "best_span_str": "1781",
    }
    assert [declined[key] for key in ("id", "answer", "start", "end")] == [None, "", None, None]
    assert len(declined["candidates"]) == 2
    assert several["context_index"] == several["candidates"][0]["context_index"] == 1


@pytest.mark.parametrize("batch_size", [1, 4, 100])
def test_a_bad_line_gives_its_own_error_and_the_others_are_answered(
    tmp_path, predict, caplog, batch_size
):
    cases = [
        ('{"question": ', "broken JSON at column"),
        ("[1, 2]", "must be an object, not a list"),
        ("null", "must be an object, not null"),
        (json.dumps({"id": 3, "context": "c"}), 'the key "question" is missing'),
        (json.dumps({"question": "q"}), 'the key "context" is missing'),
        (json.dumps(ASK | {"question": " "}), '"question" is empty'),
        (json.dumps(ASK | {"context": 5}), '"context" must be a string'),
        (json.dumps(ASK | {"top_k": 0}), '"top_k" must be at least 1'),
        (json.dumps(ASK | {"top_k": True}), '"top_k" must be a whole number'),
        (json.dumps(ASK | {"always_answer": "yes"}), '"always_answer" must be true or false'),
        (json.dumps(ASK | {"contexts": ["c"]}), "are both given"),
        (json.dumps({"question": "q", "contexts": ["c", None]}), '"contexts"[1] must be a string'),
    ]
    lines = [json.dumps(ASK), *(line for line, _ in cases), "", json.dumps(ASK)]
    (tmp_path / "in.jsonl").write_bytes(("\ufeff" + "\r\n".join(lines)).encode())
    first, *errors, last = predict(tmp_path / "in.jsonl", "--batch-size", batch_size)
    assert first["answer"] == last["answer"] == "1781"
    for result, (_, cause) in zip(errors, cases, strict=True):
        assert set(result) == {"id", "error"}
        assert cause in result["error"]
    assert errors[3]["id"] == 3
    assert "Input 5 (id 3)" in caplog.text


@pytest.mark.parametrize("options", [[], ["-o", '{"model.always_answer": true}']])
def test_evaluate_agrees_with_predict_followed_by_squad_score(tmp_path, predict, allennlp, options):
    records = [
        flat(e.id, e.question, e.contexts[0], *(e.answers or [()])[0])
        for e in read_examples(DEV) + read_examples(TRAIN)
    ]
    records += [
        flat(1, ASK["question"], "Bees hum. " * 300 + URANUS, "1781"),
        flat(2, "Why?", ""),
        flat(3, "", "bee", "bee"),
    ]
    data = write_lines(tmp_path / "data.jsonl", records)
    files = ("--predictions-output-file", tmp_path / "evaluated.jsonl")
    evaluated = json.loads(
        allennlp("evaluate", TINY_ARCHIVE, data, "--batch-size", 7, *files, *options)
    )
    del evaluated["loss"]
    assert evaluated["questions"] == 40
    assert (evaluated["avna"] == 100 * 27 / 40) == bool(options)

    def score(name):
        return json.loads(allennlp("squad-score", data, tmp_path / name))

    assert score("evaluated.jsonl") == evaluated
    for way in ([], ["--use-dataset-reader", "--batch-size", 9]):
        assert len(predict(data, *way, *options)) == 40
        errors = {} if way else {"errors": 1}  # The empty question, which is wrong either way.
        assert score("out.jsonl") == pytest.approx(evaluated | errors, abs=1e-4)


def test_the_input_is_never_overwritten(tmp_path, allennlp):
    path = write_lines(tmp_path / "in.jsonl", [ASK])
    with pytest.raises(SystemExit, match="one of the inputs"):
        allennlp("predict", TINY_ARCHIVE, path, "--output-file", path)
    assert read_lines(path) == [ASK]


def test_errors_end_a_command_with_one_line(tmp_path, allennlp):
    (tmp_path / "latin.jsonl").write_bytes('{"question": "é"}'.encode("cp1252"))
    with pytest.raises(SystemExit, match=r"latin\.jsonl, line 1: the file is not UTF-8"):
        allennlp("predict", TINY_ARCHIVE, tmp_path / "latin.jsonl")
    with pytest.raises(SystemExit, match=r"missing\.json: no such file"):
        allennlp("evaluate", TINY_ARCHIVE, tmp_path / "missing.json")


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([ASK | {"id": "7"}, ASK | {"top_k": 2}]),
        json.dumps([ASK | {"id": "7"}, ASK | {"top_k": 2}], indent=1),
        f'ID;Question;Passage;top_k\r\n7;{ASK["question"]};"{URANUS}";\r\n;{ASK["question"]};{URANUS};2',
    ],
    ids=["list", "indented list", "table"],
)
def test_a_list_and_a_table_are_answered_too(tmp_path, predict, text):
    (tmp_path / "in").write_bytes(text.encode())
    found = [(r["id"], r["answer"], len(r["candidates"])) for r in predict(tmp_path / "in")]
    assert found == [("7", "1781", 1), (None, "1781", 2)]


@pytest.mark.parametrize("bad", ["[1, 2]", "{", "[" * 9999, '"question": "Who?"}'], ids=len)
def test_a_bad_first_line_is_not_taken_for_a_list_or_a_header(tmp_path, predict, bad):
    (tmp_path / "in.jsonl").write_text(f"{bad}\n{json.dumps(ASK)}\n")
    assert [line.get("answer") for line in predict(tmp_path / "in.jsonl")] == [None, "1781"]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("level", ["file", "articles", "paragraphs"])
def test_a_squad_file_gives_a_line_for_each_question(tmp_path, predict, level, indent):
    whole = json.loads(DEV.read_text())
    paragraphs = [paragraph for article in whole["data"] for paragraph in article["paragraphs"]]
    values = {"file": [whole], "articles": [whole["data"]], "paragraphs": paragraphs}[level]
    (tmp_path / "in").write_text("\n".join(json.dumps(value, indent=indent) for value in values))
    asked = [flat(e.id, e.question, e.contexts[0]) for e in read_examples(DEV)]
    assert predict(tmp_path / "in") == predict(write_lines(tmp_path / "flat.jsonl", asked))


def test_a_request_with_a_key_of_squads_is_still_one_request(tmp_path, predict):
    found = predict(write_lines(tmp_path / "in", [ASK | {"data": [1, 2]}, {"qas": [3, ASK]}]))
    assert [line.get("answer") for line in found] == ["1781", None, "1781"]
