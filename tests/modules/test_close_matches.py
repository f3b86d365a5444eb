import torch
from allennlp.data import Vocabulary

from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.modules.embedders.word_encoder import Embedded
from qanet_plugin.modules.features.close_matches import CloseMatches
from tests.support import CPU, example


def test_the_features_are_stems_rarity_likeness_and_the_sentences_share_of_the_question():
    examples = [
        example("Al founds it now", "Al founded it . Al left"),
        example("A longer question than the first", "And a longer passage than the first one ."),
    ]
    inputs = SquadV2Reader().batch(examples).tensors(Vocabulary(), CPU)
    table = torch.eye(len(inputs.folded))  # So a word is like itself alone.
    module = CloseMatches(len(table), 5)
    with torch.no_grad():
        module.importance.weight.zero_()
        module.in_question.copy_(torch.eye(5))
        module.in_passage.copy_(torch.eye(4, len(table)))
    passage, question, similarity = module(
        inputs, Embedded(table, inputs.passages, inputs.questions)
    )

    # Same stem, rarity, likeness; twice the sentence's share, and twice its lag behind the best.
    expected = [
        [1, 0.5, 1, 1.5, 0],  # Al
        [1, 1, 0, 1.5, 0],  # founded
        [1, 1, 1, 1.5, 0],  # it
        [0, 0, 0, 1.5, 0],  # .
        [1, 0.5, 1, 0.5, 1],  # Al
        [0, 0, 0, 0.5, 1],  # left
    ]
    torch.testing.assert_close(passage[0, 1:7], torch.tensor(expected), atol=1e-3, rtol=0)
    # The same three, and whether the best sentence has the word.
    assert question[0, :4, :4].tolist() == [[1, 0.5, 1, 1], [1, 1, 0, 1], [1, 1, 1, 1], [0] * 4]
    assert similarity[0, :4, :4].tolist() == [[0] * 4, [3, 0, 0, 0], [0, 1, 0, 0], [0, 0, 3, 0]]
