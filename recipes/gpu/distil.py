"""Trains a student beside its teacher, for some minutes, on questions that rarely repeat.

python -m recipes.gpu.distil recipes/gpu/student.jsonnet passages.jsonl questions.tsv OUT
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from allennlp.common import Params
from allennlp.data import DatasetReader
from allennlp.models import Model
from torch import Tensor

from qanet_plugin import archives
from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.formats.squad import read_examples
from qanet_plugin.data.formats.vectors import load_vectors
from qanet_plugin.metrics.answer_scores import outcome
from qanet_plugin.metrics.squad_v2 import summarize
from qanet_plugin.models.span_reader import SpanReader
from qanet_plugin.models.window_model import Read
from qanet_plugin.modules.encoders.stack import SublayerStack
from qanet_plugin.training.graphs import GraphedLoss, drawing_on_device, has_graphs
from qanet_plugin.training.optimizers import Muon
from recipes import sources
from recipes.gpu import shelf
from recipes.gpu.asking import Mixture, VariedMixture, read_questions
from recipes.gpu.devices import best_device
from recipes.gpu.lessons import Lesson, Lessons
from recipes.gpu.student import Student
from recipes.gpu.teacher import Teacher

_REPORTS = 4  # Each measures the student and saves it.


def report(**figures: object) -> None:
    print(json.dumps({"time": time.strftime("%X"), **figures}), flush=True)


def similar_words(device: torch.device) -> dict[str, list[str]]:
    words = sources.common_words()
    vectors = load_vectors("$WORD_VECTORS", words, 300, normalize=True)[0].to(device)
    nearest = (vectors @ vectors.T).topk(min(61, len(words))).indices[:, 1:].tolist()
    return {word: [words[row] for row in rows] for word, rows in zip(words, nearest, strict=True)}


def measure(model: SpanReader, dev: QuestionBatch, read: Read | None = None) -> dict[str, float]:
    with torch.compiler.set_stance("force_eager"):
        found = model.eval().predict(dev, read)
    model.train()
    scores = summarize(
        [
            outcome(p.answer, e.gold_texts, p.best_candidate, p.no_answer_probability)
            for e, p in zip(dev.examples, found, strict=True)
        ]
    )
    return {key: round(scores[key], 2) for key in ("f1", "best_f1")}


def train(
    student: Student,
    teacher: Teacher,
    lessons: Iterator[Lesson],
    settings: dict[str, Any],
    on_report: Callable[[], dict[str, float]],
) -> None:
    """The schedule goes by the clock, so that a run fits the time for which a GPU is hired."""
    device, loss_of = student.reader.device, student.forward
    trained = [(name, own) for name, own in student.named_parameters() if own.requires_grad]
    optimizer, parameters = Muon(trained, **settings["optimizer"]), [own for _, own in trained]
    if has_graphs(device):
        loss_of = GraphedLoss(drawing_on_device(student)(loss_of), parameters)
        for stack in student.modules():
            if isinstance(stack, SublayerStack):
                stack.compile_sublayers()
    start, questions, reports = time.monotonic(), 0, 0
    losses: list[Tensor] = []
    for step, lesson in enumerate(lessons, start=1):
        done = (time.monotonic() - start) / (60 * settings["minutes"])
        left = max(0, min(1, (1 - done) / settings["decay_fraction"]))
        for group in optimizer.param_groups:
            group["lr"] = settings["optimizer"]["lr"] * min(left, step / settings["warmup_steps"])
        # The states show the way at first. In the end only the scores matter.
        weight = torch.full((), settings["states_weight"] * left, device=device)
        loss = loss_of(lesson.inputs, lesson.spans, lesson.trust, teacher.opinion(lesson), weight)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 5.0)
        optimizer.step()
        questions += len(lesson.spans)
        losses.append(loss.detach())
        if step == 1:  # It has compiled the network.
            start = time.monotonic()
        if step % 500 == 0:
            report(step=step, questions=questions, loss=torch.stack(losses).mean().item())
            losses.clear()
        if done * _REPORTS >= reports + 1:
            reports += 1
            report(step=step, questions=questions, **on_report())
        if done >= 1:
            return


def distil(config: dict[str, Any], passages: Path, questions: Path, output: Path) -> None:
    torch.manual_seed(0)
    device, settings = best_device(), config["distillation"]
    tuning, workers = settings["teacher"], settings["workers"]
    with archives.opened(settings["vocabulary"]) as contents:
        vocab = contents.vocabulary()
    reader: Any = DatasetReader.from_params(Params(config["dataset_reader"]).duplicate())
    teacher, texts = Teacher(tuning["name"], device), shelf.read(passages)
    words = list(vocab.get_token_to_index_vocabulary())
    theirs = teacher.word_vectors(words, settings["vector_components"])

    def lessons(mixture: Mixture, own: dict[str, Any], group: int) -> Iterator[Lesson]:
        made = Lessons(mixture, reader.windower, vocab, teacher.speller, own["tokens"], group)
        return made.on(device, workers)

    labelled = lessons(Mixture(texts, tuning["kinds"], tuning["trust"]), tuning, 1)
    model: Any = Model.from_params(Params(config["model"]).duplicate(), vocab=vocab).to(device)
    dev = reader.batch(read_examples(config["validation_data_path"]))
    as_teacher = partial(teacher.read, table=teacher.speller.table(dev.corpus.words))
    report(teacher_at_first=measure(model, dev, as_teacher))
    teacher.learn(labelled, tuning["steps"], tuning["lr"])
    del labelled
    asking = (read_questions(questions), similar_words(device))
    varied = lessons(
        VariedMixture(texts, settings["kinds"], settings["trust"], *asking), settings, 4
    )
    report(teacher=measure(model, dev, as_teacher))

    taps, layers = zip(*settings["taps"], strict=True)
    teacher.choose_states(list(islice(varied, 3)), [*layers], settings["state_components"])
    student = Student(model, theirs, [*taps], settings["state_components"]).to(device)
    output.mkdir(parents=True, exist_ok=True)
    contents = archives.Contents(output)
    contents.set_config(config)
    contents.set_vocabulary(vocab)

    def measure_and_save() -> dict[str, float]:
        scores = measure(model, dev)  # It refuses NaN, which then replaces no weights.
        contents.set_weights(student.weights())
        return scores

    train(student, teacher, varied, settings, measure_and_save)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("config", "passages", "questions", "output"):
        parser.add_argument(name, type=Path)
    parser.add_argument("-o", "--overrides", default="")
    args = parser.parse_args()
    config = Params.from_file(args.config, args.overrides).as_dict(quiet=True)
    distil(config, args.passages, args.questions, args.output)


if __name__ == "__main__":
    main()
