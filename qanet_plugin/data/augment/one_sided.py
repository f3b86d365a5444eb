"""Keeps a reader from learning which topics have unanswerable questions.

A third of SQuAD 2.0's training articles have none, so the topic alone foretells many labels there,
and none in new text. If the loss is told which passages those are, the model need not learn it.
"""

from collections.abc import Sequence

from qanet_reader.text.examples import Example
from qanet_reader.text.windows import Window


def with_offsets(
    windows: Sequence[Window], examples: Sequence[Example], offset: float
) -> Sequence[Window]:
    """Lower the log-odds of "no answer" for the passages whose `examples` all have an answer.

    Windows of any other questions, such as machine-made ones, stay as they are.
    """
    two_sided = {example.contexts for example in examples if not example.answers}
    one_sided = {example.id for example in examples if example.contexts not in two_sided}
    return [
        window._replace(no_answer_offset=-offset) if window.example.id in one_sided else window
        for window in windows
    ]
