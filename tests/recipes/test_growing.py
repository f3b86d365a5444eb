import pytest

from qanet_plugin import InputError, Reader
from recipes.growing import grow
from tests.support import URANUS, train


def test_a_grown_reader_has_more_weights_and_the_same_scores(trained, tmp_path, monkeypatch):
    monkeypatch.setenv("READER_ARCHIVE", str(trained("qanet_small")))
    small, grown = train("finetune", tmp_path / "run"), tmp_path / "grown.tar.gz"
    grow(str(small), str(grown))
    readers = [Reader.load(archive) for archive in (small, grown)]
    sizes = [sum(w.numel() for w in own.predictor.model.parameters()) for own in readers]
    before, after = (own.answer("Who discovered Uranus?", URANUS, top_k=5) for own in readers)
    assert sizes[0] < sizes[1]
    assert after.no_answer_probability == pytest.approx(before.no_answer_probability, abs=1e-5)
    scores = [span.score for span in before.candidates]
    assert [span.score for span in after.candidates] == pytest.approx(scores, rel=1e-3)
    with pytest.raises(InputError, match="two passes"):
        grow(str(grown), str(tmp_path / "again.tar.gz"))
