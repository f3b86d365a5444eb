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
    student_logits = torch.stack([reading.start, reading.end], dim=2)[:, 1:].float().clamp(min=-1e3)
    teacher_log_probs = (teacher.scores[:, 1:] / temperature).log_softmax(1)
    spans = (
        teacher_log_probs.exp()
        * (teacher_log_probs - (student_logits / temperature).log_softmax(1))
    ).sum((1, 2))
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
        late, target = m2.flatten(0, 1).index_select(0, places), teacher.states[in_passage, 1]
    else:
        joined = torch.cat([m2, states.reread], dim=1).flatten(0, 1)
        late, target = joined.index_select(0, teacher.places), teacher.states[:, 1]
    return (
        teacher.states_weight * (error + _unexplained(late, target)) / 2 * teacher.is_scored.sum()
    )


def _unexplained(student_states: Tensor, teacher_states: Tensor) -> Tensor:
    """The mean squared error of the batch's best linear map, so the student needs no head."""
    with torch.autocast(student_states.device.type, enabled=False):
        student_states, teacher_states = (
            student_states.float() - student_states.detach().float().mean(0),
            teacher_states - teacher_states.mean(0),
        )
        with torch.no_grad():  # At the best map, the error's gradient through the map is zero.
            gram = student_states.T @ student_states
            gram.diagonal().add_(_RIDGE * gram.diagonal().mean() + 1e-6)
            weight = torch.linalg.solve(gram, student_states.T @ teacher_states)
        return functional.mse_loss(student_states @ weight, teacher_states)


def principal_components(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The affine map to those of the standardised rows, largest first, of mean variance one."""
    mean, spread = rows.mean(0), rows.std(0, correction=0) + 1e-6
    variances, directions = torch.linalg.eigh(((rows - mean) / spread).T.cov(correction=0).cpu())
    weight = directions[:, -count:].flip(1).to(rows) / spread.unsqueeze(1)
    weight = weight / (variances[-count:].mean() + 1e-6).sqrt().item()
    return weight, -mean @ weight
