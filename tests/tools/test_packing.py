import json

import pytest
from allennlp.models import load_archive

from qanet_plugin import Reader
from qanet_plugin.data.formats.squad import read_examples
from tests.support import DEV, TINY_ARCHIVE, TRAIN

PAIRS = [(e.question, e.contexts[0]) for path in (TRAIN, DEV) for e in read_examples(path)]


@pytest.mark.parametrize(
    ("name", "dimensions"),
    [("qanet_small", 16), ("qanet_verifier", 300), ("bidaf", 16), ("qanet", 300)],
)
def test_a_packed_archive_answers_like_the_original(name, dimensions, trained, tmp_path, allennlp):
    packed = tmp_path / "packed.tar.gz"
    printed = allennlp("squad-pack", trained(name), "--output-file", packed, "--bits", 8)
    assert json.loads(printed)["dimensions"] == dimensions
    before, after = (Reader.load(path).answer_batch(PAIRS) for path in (trained(name), packed))
    # A barely trained model has near ties between spans, and a verifier judges the winner.
    alike = [
        (a, b) for a, b in zip(after, before, strict=True) if a.best_candidate == b.best_candidate
    ]
    assert len(alike) > 0.9 * len(PAIRS)
    for one, other in alike:
        assert one.no_answer_probability == pytest.approx(other.no_answer_probability, abs=0.01)
    words = load_archive(packed).model.vocab.get_token_to_index_vocabulary("tokens")
    assert {"uranus", "zebra"} <= set(words)
    assert "Uranus" not in words  # It falls back to "uranus", whose vector it has.


def test_tuning_keeps_an_archive_packed(trained, tmp_path, allennlp):
    packed, tuned = tmp_path / "packed.tar.gz", tmp_path / "tuned.tar.gz"
    allennlp("squad-pack", trained("qanet_small"), "--output-file", packed)
    allennlp("squad-tune", packed, DEV, "--output-file", tuned)
    assert tuned.stat().st_size < 1.1 * packed.stat().st_size
    assert packed.stat().st_size < 0.6 * trained("qanet_small").stat().st_size


@pytest.mark.parametrize(("bits", "message"), [(9, "from 2 to 8"), (6, "with word_vectors")])
def test_what_cannot_be_packed_is_refused(bits, message, tmp_path, allennlp):
    with pytest.raises(SystemExit, match=message):
        allennlp("squad-pack", TINY_ARCHIVE, "--output-file", tmp_path / "new", "--bits", bits)
    assert not list(tmp_path.iterdir())
