"""The losses that draw a student towards its teacher, each summed over the taught windows."""

import torch
from torch import Tensor
from torch.nn import functional

from qanet_plugin.modules.reading import ReaderStates, Reading
from qanet_plugin.tensors import Labels, TeacherScores

_RIDGE = 1e-3


def scores_loss(reading: Reading, labels: Labels, teacher: TeacherScores) -> Tensor:
    """Where the answer would be, and, if teacher and label agree, whether there is one."""
    temperature = teacher.temperature
    ours = torch.stack([reading.start, reading.end], dim=2)[:, 1:].float().clamp(min=-1e3)
    theirs = (teacher.scores[:, 1:] / temperature).log_softmax(1)
    spans = (theirs.exp() * (theirs - (ours / temperature).log_softmax(1))).sum((1, 2))
    # A teacher that was trained on SQuAD wrongly declines many questions about other text.
    agrees = (teacher.no_answer > 0) == (labels.spans[:, 0] == 0)
    answerability = functional.binary_cross_entropy_with_logits(
        reading.no_answer.float(), teacher.no_answer.sigmoid(), reduction="none"
    )
    total = teacher.span_weight * temperature**2 * spans
    return (
        (total + teacher.answerability_weight * agrees * answerability) * teacher.is_scored
    ).sum()


def states_loss(states: ReaderStates, teacher: TeacherScores) -> Tensor:
    """How badly M1 predicts the teacher's middle layer, and M2 with the question its late one."""
    _, m1, m2 = states.modelled
    if not len(teacher.places):
        return m1.new_zeros(())
    passage, question = m1.size(1), states.question_mask.size(1)
    rows, columns = teacher.places // (passage + question), teacher.places % (passage + question)
    in_passage = (columns < passage).nonzero().squeeze(1)
    places = (rows * passage + columns)[in_passage]
    error = _unexplained(m1.flatten(0, 1).index_select(0, places), teacher.states[in_passage, 0])
    if states.reread is None:
        late, wanted = m2.flatten(0, 1).index_select(0, places), teacher.states[in_passage, 1]
    else:
        joined = torch.cat([m2, states.reread], dim=1).flatten(0, 1)
        late, wanted = joined.index_select(0, teacher.places), teacher.states[:, 1]
    return (
        teacher.states_weight * (error + _unexplained(late, wanted)) / 2 * teacher.is_scored.sum()
    )


def _unexplained(ours: Tensor, theirs: Tensor) -> Tensor:
    """The mean squared error of the batch's best linear map, so the student needs no head."""
    with torch.autocast(ours.device.type, enabled=False):
        ours, theirs = ours.float() - ours.detach().float().mean(0), theirs - theirs.mean(0)
        with torch.no_grad():  # At the best map, the error's gradient through the map is zero.
            gram = ours.T @ ours
            gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-6)
            weight = torch.linalg.solve(gram, ours.T @ theirs)
        return functional.mse_loss(ours @ weight, theirs)


def principal_components(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The affine map to those of the standardised rows, largest first, of mean variance one."""
    mean, spread = rows.mean(0), rows.std(0, correction=0) + 1e-6
    variances, directions = torch.linalg.eigh(((rows - mean) / spread).T.cov(correction=0).cpu())
    weight = directions[:, -count:].flip(1).to(rows) / spread.unsqueeze(1)
    weight = weight / (variances[-count:].mean() + 1e-6).sqrt().item()
    return weight, -mean @ weight
