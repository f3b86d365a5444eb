import csv
import gzip
import io
import json
import sys

import numpy as np
import pandas as pd
import pytest

from qanet_plugin import InputError, SquadV2Reader
from qanet_plugin.data.formats.squad import read_examples
from qanet_reader.text.examples import Answer
from tests.support import INPUTS, flat, write_lines

CONTEXT = 'Ann said "no", twice;\nthen Bo left.'
EXPECTED = [("a", "Who left?", [("Bo", 27)]), ("b", "Why?", [])]
ROWS = [["a", "Who left?", CONTEXT, "Bo", 27], ["b", "Why?", CONTEXT, "", ""]]
HEADER = ["id", "question", "context", "answer", "answer_start"]


def content(path):
    examples = read_examples(path)
    assert {example.contexts for example in examples} == {(CONTEXT,)}
    return [(e.id, e.question, list(e.answers)) for e in examples]


def table(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def task(name, question, spans, **more):
    results = [{"type": "labels", "value": span} for span in spans]
    return {
        "id": name,
        "data": {"text": CONTEXT, "question": question},
        "annotations": [{"result": results, **more}],
    }


SPAN = {"start": 27, "end": 29, "text": "Bo", "labels": ["Answer"]}
NUMPY = "{'text': array([%s], dtype=object), 'answer_start': array([%s], dtype=int32)}"
FORMS = {
    "a.csv": table([HEADER, *ROWS]),
    "a.tsv": table([HEADER, *ROWS], delimiter="\t"),
    "no-suffix": table([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "excel.csv": "\ufeffsep=;\r\n"
    + table(
        [
            ["My questions"],
            [],
            [" ID", "Question", "Passage", "Answer Text", "Start", ""],
            *ROWS,
            [""] * 6,
        ],
        delimiter=";",
    ),
    "subjqa.csv": table(
        [
            [
                "item_id",
                "q_review_id",
                "question",
                "review",
                "human_ans_spans",
                "human_ans_indices",
            ],
            ["i", "a", "Who left?", CONTEXT, "ANSWERNOTFOUND", "(35, 49)"],
            ["i", "a", "Who left?", CONTEXT, "Bo", "(27, 29)"],
            ["i", "b", "Why?", CONTEXT, "ANSWERNOTFOUND", "(35, 49)"],
        ]
    ),
    "datasets.csv": table(
        [
            [*HEADER[:3], "answers"],
            [*ROWS[0][:3], NUMPY % ("'Bo'", 27)],
            [*ROWS[1][:3], NUMPY % ("", "")],
        ]
    ),
    "studio.json": json.dumps(
        [
            task("a", "Who left?", [SPAN]),
            task("b", "Why?", []),
            task("c", "How?", [], was_cancelled=True),
        ]
    ),
    "studio-min.json": json.dumps(
        [
            {
                "id": "a",
                "text": CONTEXT,
                "question": "Who left?",
                "answer": [SPAN],
                "annotation_id": 1,
            },
            {"id": "b", "text": CONTEXT, "question": "Why?", "annotation_id": 2},
        ]
    ),
    "ends.jsonl": "\n".join(
        json.dumps({"id": name, "question": question, "context": CONTEXT, "answers": [answer]})
        for name, question, answer in (
            ("a", "Who left?", {"text": "", "answer_start": 27, "answer_end": 29}),
            ("b", "Why?", {"text": "", "answer_start": -1}),
        )
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_questions(tmp_path, name):
    (tmp_path / name).write_bytes(FORMS[name].encode())
    assert content(tmp_path / name) == EXPECTED


def test_a_table_needs_no_ids_and_no_offsets(tmp_path):
    (tmp_path / "a.csv").write_text("question,context,answer\nHow many?,In 2014 4 came,4\n")
    (window,) = SquadV2Reader(training=True).read_all(tmp_path / "a.csv").windows
    assert (window.example.id, window.example.answers) == (0, (Answer("4", 8),))


def test_parquet_is_read_or_its_extra_is_named(tmp_path, monkeypatch):
    parquet = pytest.importorskip("pyarrow.parquet")
    records = [flat("a", "Who left?", CONTEXT, "Bo"), flat("b", "Why?", CONTEXT)]
    parquet.write_table(sys.modules["pyarrow"].Table.from_pylist(records), tmp_path / "a")
    assert content(tmp_path / "a") == EXPECTED
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match="the `parquet` extra"):
        read_examples(tmp_path / "a")


def test_mrqa_trains_on_its_spans_and_scores_on_its_answers(tmp_path):
    detected = [{"text": "bo", "char_spans": [[27, 28]]}]
    asked = {
        "qid": "a",
        "question": "Who?",
        "answers": ["bo", "Robert"],
        "detected_answers": detected,
    }
    lines = [{"header": {"dataset": "Toy"}}, {"context": CONTEXT, "qas": [asked]}]
    (example,) = SquadV2Reader(training=True).read_all(write_lines(tmp_path / "a", lines)).examples
    assert (example.id, example.answers, example.gold_texts) == (
        "a",
        (("Bo", 27),),
        ["bo", "Robert"],
    )


@pytest.mark.parametrize(
    ("name", "answers", "logged"),
    [
        ("paragraph-list.json", [["1926"], [], ["Oskar Venn"]], ""),
        ("csv.csv", [["1926"], ["Oskar Venn"]], ""),
        ("label-studio.json", [["1926"], ["Oskar Venn"]], ""),
        ("marker.json", [["1926"], []], "CANNOTANSWER read as no answer: 1"),
        ("empty-text.json", [[""], ["240"]], "faulty labels with an empty text: 1"),
        ("repeated-record.json", [["1926"]], "repeated records dropped: 1"),
    ],
)
def test_files_as_other_tools_write_them(name, answers, logged, caplog):
    assert [example.gold_texts for example in read_examples(INPUTS / name)] == answers
    assert logged in caplog.text


def test_an_empty_text_is_not_trained_as_no_answer():
    with pytest.raises(InputError, match='question "4": the answer\'s text is empty'):
        SquadV2Reader(training=True).read_all(INPUTS / "empty-text.json")


def test_repair_prefers_a_whole_word():
    (example,) = SquadV2Reader(training=True).read_all(INPUTS / "repair-inside-word.jsonl").examples
    assert example.answers == (Answer("4", 44),)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"%PDF-1.7\n\xe2\xe3", "a PDF file"),
        (b"PK\x03\x04\x14", "Word or Excel"),
        (b"Dear all,\nthis is prose.", "neither JSON, nor a table"),
        (b"question,context,answer\nWho?,Al, Bo,Al\n", "line 2: the row has 4 cells"),
        (b'question,context,answer\nQ,C,\nWho?,"Al,Al\n', "line 3: the row's quotes are broken"),
        (b"id,question,context,answer\n1,Q,C,\nTotal,,,\n", "line 3: the row has no question"),
        (b"question,context\nWho?,Al\n", 'the key "answers" is missing'),
        (b"[" * 100_000, "line 1: the JSON is nested too deep"),
        (gzip.compress(bytes(10**6)) * 101, "unpacks to over .* the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.*{message}"):
        read_examples(tmp_path / "bad")


def test_lists_as_numpy_prints_them_give_each_answer(tmp_path):
    assert read_examples(INPUTS / "numpy-lists.csv")[0].gold_texts == ["Hugo Pell", "Pell"]
    texts = ["it's 1 2", *(f"answer number {n}" for n in range(9))]
    row = {"question": "Which?", "context": ", ".join(texts)}
    starts = np.array([row["context"].index(text) for text in texts], dtype=np.int32)
    for cells in (
        {"answers": np.array(texts, dtype=object), "answer_start": starts},
        {"answers": {"text": np.array(texts, dtype=object), "answer_start": starts}},
        {
            "answers": np.array(
                [{"text": t, "answer_start": int(s)} for t, s in zip(texts, starts, strict=True)]
            )
        },
    ):
        pd.DataFrame([row | cells]).to_csv(tmp_path / "data.csv")
        assert read_examples(tmp_path / "data.csv")[0].answers == tuple(
            zip(texts, starts, strict=True)
        )
