import pytest

from qanet_plugin.data import tokens
from qanet_plugin.data.corpus import Corpus

TEXTS = ["The cat sat.", "the dog", "", "The cat sat."]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QANET_CACHE", str(tmp_path))
    return tmp_path


def words(built, text):
    return [built.words[index] for index in built[text].ids]


def test_a_warm_cache_gives_the_same_tokens_without_tokenising(cache, monkeypatch):
    Corpus(TEXTS, cached=True)
    monkeypatch.delattr(tokens, "tokenize")
    warm = Corpus(TEXTS, cached=True)
    assert [words(warm, text) for text in TEXTS[:3]] == [
        ["The", "cat", "sat", "."],
        ["the", "dog"],
        [],
    ]
    assert warm["the dog"].offsets.tolist() == [[0, 3], [4, 7]]


def test_other_texts_or_tokeniser_rules_never_use_the_same_cache(cache, monkeypatch):
    Corpus(["a b", "c"], cached=True)
    assert words(Corpus(["a ", "bc"], cached=True), "bc") == ["bc"]
    monkeypatch.setattr(tokens, "FINGERPRINT", "other rules")
    Corpus(["a b", "c"], cached=True)
    assert len(list(cache.iterdir())) == 3


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b"", lambda b: b.replace(b"cat", b"rat")]
)
def test_a_damaged_cache_is_rebuilt(cache, damage):
    Corpus(TEXTS, cached=True)
    (path,) = cache.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert words(Corpus(TEXTS, cached=True), TEXTS[0]) == ["The", "cat", "sat", "."]


def test_an_interrupted_write_leaves_nothing(cache, monkeypatch):
    def interrupted(file, **arrays):
        file.write(b"PK")
        raise KeyboardInterrupt

    monkeypatch.setattr("numpy.savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        Corpus(TEXTS, cached=True)
    assert not list(cache.iterdir())


def test_a_cache_that_cannot_be_written_is_only_a_warning(cache, monkeypatch, caplog):
    (cache / "file").touch()
    monkeypatch.setenv("QANET_CACHE", str(cache / "file"))
    assert words(Corpus(TEXTS, cached=True), "the dog") == ["the", "dog"]
    assert "QANET_CACHE" in caplog.text
