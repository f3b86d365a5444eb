import runpy

from tests.support import ROOT


def test_the_pandas_example_fills_a_column():
    table = runpy.run_path(ROOT / "examples/with_pandas.py")["table"]
    assert table["built"].fillna("").tolist() == ["1926", "", ""]


def test_the_langchain_example_answers_with_the_source_and_declines():
    chain = runpy.run_path(ROOT / "examples/with_langchain.py")["chain"]
    assert chain.batch(["Who designed the lighthouse?", "Who wrote Hamlet?"]) == [
        {"answer": "Oskar Venn", "source": "lighthouse"},
        {"answer": None},
    ]
