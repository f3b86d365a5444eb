"""Turns the tasks of Label Studio's two JSON exports into flat records."""

from typing import Any

from qanet_reader.files.tables import with_our_names
from qanet_reader.text.records import Record


def is_task(entry: Record) -> bool:
    if isinstance(entry.fields.get("data"), dict):
        return True
    is_short = "annotation_id" in entry or any(map(_are_spans, entry.fields.values()))
    return is_short and "answers" not in entry and "qas" not in entry


def flattened(task: Record) -> Record | None:
    """None for a task that nobody has labelled, which is not one without an answer."""
    if isinstance(task.fields.get("data"), dict):
        data = task.fields["data"]
        annotations = task.children("annotations") if "annotations" in task else []
        if not (done := [each for each in annotations if not each.optional("was_cancelled", bool)]):
            return None
        results = (result for each in done for result in each.children("result"))
        spans = [value for r in results if _are_spans([value := r.optional("value", dict)])]
    else:
        data = {key: value for key, value in task.fields.items() if not _are_spans(value)}
        spans = [span for value in task.fields.values() if _are_spans(value) for span in value]
    named = with_our_names(data)
    answers = [
        {"text": span.get("text") or "", "answer_start": span["start"], "answer_end": span["end"]}
        for span in spans
    ]
    fields = {key: named[key] for key in ("question", "context") if key in named}
    return Record(fields | {"id": task.fields.get("id"), "answers": answers}, task.place)


def _are_spans(value: Any) -> bool:
    return (
        isinstance(value, list)
        and bool(value)
        and all(
            isinstance(span, dict) and {"start", "end", "labels"} <= span.keys() for span in value
        )
    )
