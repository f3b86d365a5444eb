import torch
from allennlp.data import Vocabulary

from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.modules.reading import ReaderStates
from qanet_plugin.modules.verifier.surroundings import AnswerSurroundings
from tests.support import CPU, example

PASSAGE = "Al ran a b c d e f g h i j . Bo k l m n o sat down . Cy ate ."


def test_question_words_are_compared_with_the_answers_sentence_and_neighbours():
    words = PASSAGE.split()
    examples = [example("Al bo sat Cy zebra", PASSAGE), example("A longer one " * 3, PASSAGE * 2)]
    inputs = SquadV2Reader().batch(examples).tensors(Vocabulary(), CPU)
    length = inputs.passages.size(1)
    passage, question = torch.randn(2, length, 6), torch.randn(2, 9, 6)
    states = ReaderStates(None, passage, question, torch.randn(2, length, 9), None, None)
    pointer = torch.zeros(2, 1, length - 1).index_fill(2, torch.tensor(words.index("down")), 1)
    module = AnswerSurroundings(6, 4)

    # In the sentence of "down", within 4 tokens of it, within 12.
    found = torch.tensor([[0, 0, 0], [1, 0, 1], [1, 1, 1], [0, 1, 1], [0, 0, 0.0]])
    inside = range(words.index("Bo"), words.index("Cy"))
    prior = torch.tensor([(i in inside) + 1e-3 for i in range(len(words))])
    own = slice(1, len(words) + 1)
    weights = states.similarity[0, own, :5].T.exp() * prior
    aligned, asked = weights / weights.sum(1, keepdim=True) @ passage[0, own], question[0, :5]
    expected = module.meaning(torch.cat([asked * aligned, asked - aligned], 1))
    torch.testing.assert_close(
        module(inputs, states, pointer, pointer)[0, :5], expected + found @ module.matches
    )
