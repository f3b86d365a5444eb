"""Teaches a generator to ask as people do, and has it ask about every passage.

python -m recipes.gpu.questions passages.jsonl questions.tsv

A line of the output is a passage's number and its questions. They have no answers.
"""

import argparse
import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from more_itertools import chunked
from torch import Tensor
from torch.nn import functional
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from qanet_plugin.data.tensors import send
from recipes.gpu import shelf
from recipes.gpu.devices import best_device, half_precision
from recipes.gpu.sampling import Decoder
from recipes.gpu.shelf import Passage

# A text is its style, the answer's first words, a mark and the question. These are spare tokens.
_ANSWERABLE, _UNANSWERABLE, _OTHER, _MARK = 32099, 32098, 32097, 32096
_END, _UNKNOWN = 1, 2
_STYLES = [_ANSWERABLE] * 17 + [_UNANSWERABLE] * 12 + [_OTHER] * 3
_LENGTH, _PASSAGE_LENGTH, _ANSWER_LENGTH = 32, 384, 6  # In tokens.
_TEXTS = 6  # For each passage of a training batch.


def _padded(rows: list[list[int]], length: int | None = None) -> np.ndarray:
    padded = np.zeros((len(rows), length or -(-max(map(len, rows)) // 16) * 16), np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded


class Generator:
    def __init__(self, name: str, passages: list[Passage]) -> None:
        self._device, self._passages = best_device(), passages
        self._tokenizer: Any = AutoTokenizer.from_pretrained(name)
        self._model: Any = AutoModelForSeq2SeqLM.from_pretrained(name).to(self._device).eval()
        self._numbers = [n for n, passage in enumerate(passages) if not passage.back]
        encoded = self._encoded([passages[n].text for n in self._numbers], _PASSAGE_LENGTH - 1)
        self._tokens = {n: [*own, _END] for n, own in zip(self._numbers, encoded, strict=True)}

    def _encoded(self, texts: list[str], limit: int | None = None) -> list[list[int]]:
        encode = self._tokenizer.backend_tokenizer.encode_batch_fast
        return [own.ids[:limit] for own in encode(texts, add_special_tokens=False)]

    def _decoder(self, numbers: list[int]) -> Decoder:
        tokens = _padded([self._tokens[number] for number in numbers])
        return Decoder(self._model, send(tokens, self._device), _LENGTH)

    def _targets(self) -> dict[int, list[list[int]]]:
        rows = [(n, *label) for n in self._numbers for label in self._passages[n].labelled]
        questions = self._encoded([question for _, question, _, _ in rows])
        answers = [self._passages[n].text[start : start + size] for n, _, start, size in rows]
        targets: dict[int, list[list[int]]] = {}
        for (n, *_), question, answer in zip(
            rows, questions, self._encoded(answers, _ANSWER_LENGTH), strict=True
        ):
            style = _ANSWERABLE if answer else _UNANSWERABLE
            text = [style if self._passages[n].kind == "squad" else _OTHER, *answer, _MARK]
            if _UNKNOWN not in question and len(text + question) <= _LENGTH:
                targets.setdefault(n, []).append([*text, *question, _END])
        return targets

    def learn(self, steps: int, batch_size: int) -> None:
        targets, chooser = self._targets(), random.Random(0)
        weights = [min(len(own), 2 * _TEXTS) for own in targets.values()]
        drawn = chooser.choices(list(targets), weights, k=steps * batch_size)
        drawn.sort(key=lambda number: len(self._tokens[number]) + 16 * chooser.random())
        batches = list(chunked(drawn, batch_size))
        optimizer = torch.optim.AdamW(self._model.parameters(), fused=True)
        for step, numbers in enumerate(chooser.sample(batches, steps), start=1):
            optimizer.param_groups[0]["lr"] = 6e-4 * min(step / 30, 1 - (step - 1) / steps)
            some = [[*chooser.sample(targets[n], len(targets[n])), *[[]] * _TEXTS] for n in numbers]
            texts = _padded([text for own in some for text in own[:_TEXTS]], _LENGTH + 1)
            tokens = send(texts.reshape(len(numbers), _TEXTS, -1), self._device)
            with half_precision(self._device):
                logits = self._decoder(numbers).logits(tokens[:, :, :-1])
                wanted = tokens[:, :, 1:].flatten()
                loss = functional.cross_entropy(logits.flatten(0, 2), wanted, ignore_index=0)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(self._model.parameters(), 1.0)
            optimizer.step()
            if step % 100 == 0:
                print(f"{time.strftime('%X')} step {step}: loss {loss:.3f}", flush=True)

    @torch.no_grad()
    def ask(self, batch_size: int) -> Iterator[tuple[list[int], Tensor]]:
        """Some passages' numbers with their texts, (passages, texts, length)."""
        if self._device.type == "cuda":
            self._model.bfloat16()
        styles = torch.tensor(_STYLES, device=self._device)
        ordered = sorted(self._numbers, key=lambda number: len(self._tokens[number]))
        batches = list(chunked(ordered, batch_size))
        for numbers in random.Random(0).sample(batches, len(batches)):
            full = (numbers * batch_size)[:batch_size]  # One shape, so that it is compiled once.
            texts = self._decoder(full).sample(styles.repeat(batch_size, 1))
            yield numbers, texts[: len(numbers)].cpu()

    def lines(self, numbers: list[int], texts: Tensor) -> str:
        questions = [_question(text) for text in texts.flatten(0, 1).tolist()]
        decoded = self._tokenizer.backend_tokenizer.decode_batch(questions)
        return "".join(
            "\t".join([str(number), *sorted({q.strip() for q in own if q.count(" ") >= 2})]) + "\n"
            for number, own in zip(numbers, chunked(decoded, len(_STYLES)), strict=True)
        )


def _question(text: list[int]) -> list[int]:
    whole = text[: text.index(_END)] if _END in text else []
    question = whole[whole.index(_MARK) + 1 :] if _MARK in whole else []
    return [] if _UNKNOWN in question else question


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("passages", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--generator", default="google/flan-t5-small")
    parser.add_argument("--steps", type=int, default=700)
    parser.add_argument("--batch-size", type=int, default=80, help="passages in a training step")
    args = parser.parse_args()
    torch.manual_seed(0)
    generator = Generator(args.generator, shelf.read(args.passages))
    generator.learn(args.steps, args.batch_size)
    with args.output.open("w", encoding="utf-8") as file, ThreadPoolExecutor(1) as thread:
        written = [
            thread.submit(lambda own: file.write(generator.lines(*own)), made)
            for made in generator.ask(6 * args.batch_size)
        ]
        print(f"{time.strftime('%X')} {sum(part.result() for part in written):,} characters")


if __name__ == "__main__":
    main()
