import torch

from qanet_plugin.modules.joined import Joined
from tests.support import lengths_to_mask


def test_each_question_follows_its_passage_without_a_gap_and_comes_back():
    passage_mask, question_mask = lengths_to_mask([2, 4]), lengths_to_mask([3, 1])
    passage = torch.tensor([[1, 2, 0, 0], [3, 4, 5, 6]]).unsqueeze(2)
    question = torch.tensor([[7, 8, 9], [10, 0, 0]]).unsqueeze(2)
    joined = Joined(passage_mask, question_mask)
    both = joined.join(passage, question)
    assert (both[:, :, 0] * joined.mask).tolist() == [[1, 2, 7, 8, 9, 0, 0], [3, 4, 5, 6, 10, 0, 0]]
    assert joined.passage(both)[passage_mask].equal(passage[passage_mask])
    assert joined.question(both)[question_mask].equal(question[question_mask])
