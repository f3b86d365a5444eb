import pytest
import torch
from allennlp.data import Vocabulary

from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.modules.verifier.base import answerability_loss
from qanet_plugin.modules.verifier.claims import lay_out
from tests.support import CPU, TRAIN, build_trainer, example


@pytest.fixture
def evidence_of(tmp_path):
    def build(name, **settings):
        overrides = {f"model__verifier__{key}": value for key, value in settings.items()}
        trainer = build_trainer(name, tmp_path, **overrides)
        model, indexers = trainer.model.eval(), next(iter(trainer.data_loader))["batch"].indexers
        batch = SquadV2Reader(token_indexers=indexers).batch(read_examples(TRAIN))
        verifier, model.verifier = model.verifier, None
        return verifier, model.forward_tensors(batch.tensors(model.vocab, CPU)), batch.labels(CPU)

    return build


@torch.no_grad()
def test_the_pooled_verifier_equals_its_formula(evidence_of):
    verifier, evidence, _ = evidence_of("qanet", weight=0.25)
    states, reading = evidence.states, evidence.reading
    length, question = states.passage_mask[0].sum(), states.question[0][states.question_mask[0]]
    m1, m2 = (m[0, :length] for m in states.modelled[1:])
    start, end = reading.start[0, 1:length].exp(), reading.end[0, 1:length].exp()
    start, end, words = start / start.sum(), end / end.sum(), []
    near = torch.tensor([0, *(start[max(0, i - 15) : i + 16].sum() for i in range(length - 1))])
    for j, word in enumerate(question):
        aligned = states.similarity[0, :length, j].softmax(0)
        words.append(verifier.compare(torch.cat([word, aligned @ m2, 4 * aligned[None] @ near])))
    words = torch.stack(words)
    summary = [m2[0], start @ m1[1:], end @ m2[1:], words.amax(0), words.mean(0)]
    expected = 0.75 * reading.no_answer[0] + 0.25 * verifier.head(torch.cat(summary))[0]
    torch.testing.assert_close(verifier(evidence, None).no_answer[0], expected)


def test_the_answerability_loss_ignores_unlabelled_windows():
    odds, spans = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([[0, 0], [4, 5], [-100, -100]])
    expected = -odds[0].sigmoid().log() - (1 - odds[1].sigmoid()).log()
    torch.testing.assert_close(answerability_loss(odds, spans), expected)


@pytest.mark.parametrize(
    ("sentences", "context"),
    [
        (0, "Bo sat down ."),
        (1, "Al ran . Bo sat down . Cy ate ."),
        (None, "Al ran . Bo sat down . Cy ate . End"),
    ],
)
def test_the_input_is_context_question_delimiter_answer(sentences, context):
    batch = SquadV2Reader().batch([example("Sat Al?", "Al ran. Bo sat down. Cy ate. End")])
    claims = lay_out(
        batch.tensors(Vocabulary(), CPU), torch.tensor([0]), torch.tensor([[5, 6]]), sentences
    )
    text = " ".join(batch.corpus.words[word] for word in claims.words[0])
    assert text == f"{context} Sat Al ? @@NO_ANSWER@@ sat down"
    assert claims.segments[0].tolist() == [0] * len(context.split()) + [1, 1, 1, 2, 3, 3]
    near = float(sentences != 0)
    assert claims.matches[0, -6:-3].tolist() == [[0, 1, 0, 1], [near, near, 1, 1], [0, 0, 0, 0]]


def with_fixed_opinion(verifier, log_odds_of_no):
    calls = []

    def opinion(evidence, rows, spans):
        calls.append((rows.tolist(), spans))
        return torch.full((len(rows),), log_odds_of_no)

    verifier._log_odds_of_no = opinion
    return calls


@pytest.mark.parametrize(
    ("rule", "opinion", "expected"),
    [("combine", 2.0, [-1, 5]), ("veto", 0.1, [20, 5]), ("veto", -9.0, [-4, 5])],
)
def test_the_transformer_revises_only_proposed_spans(evidence_of, rule, opinion, expected):
    verifier, evidence, _ = evidence_of("qanet_verifier", rule=rule, weight=0.5)
    calls = with_fixed_opinion(verifier, opinion)
    reading = evidence.reading._replace(no_answer=torch.tensor([-4.0] + [5.0] * 29))
    assert verifier(evidence._replace(reading=reading), None).no_answer[:2].tolist() == expected
    assert [rows for rows, _ in calls] == [[0]]


def test_negatives_are_plausible_answers_and_otherwise_the_readers_proposals(evidence_of):
    verifier, evidence, labels = evidence_of("qanet_verifier")
    calls = with_fixed_opinion(verifier, 0.0)
    peak = torch.zeros_like(evidence.reading.start).index_fill(1, torch.tensor([9]), 10)
    verifier.train()(
        evidence._replace(reading=evidence.reading._replace(start=peak, end=peak)), labels
    )
    spans = calls[0][1].tolist()
    # "1781" is gold, "William Herschel" is plausible, and the drone question has neither.
    assert [spans[0], spans[3], spans[13]] == [[6, 6], [1, 2], [9, 9]]
