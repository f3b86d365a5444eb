"""Makes questions about plain text with a pretrained generator. They have no answers yet."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from more_itertools import chunked
from tqdm.auto import tqdm
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from qanet_plugin.data.formats.text import read_text
from qanet_plugin.errors import InputError
from qanet_plugin.storage.locations import refuse_to_overwrite
from qanet_reader.text.sentences import sentences

_PROMPT = "Generate a question about this text: {}"
_PREFIX = "made-"
_BATCH = 96
_CONTEXT_WORDS = 60  # A sentence's neighbours join it while the passage stays within this.


class _Seed(NamedTuple):
    id: str
    sentence: str
    context: str


def generate(files: Sequence[str], output: str, *, generator: str, limit: int) -> dict[str, int]:
    """Add a line to `output` for each of `limit` sentences that has none yet.

    A line of the files is a paragraph, unless blank lines part them.
    """
    refuse_to_overwrite([output], files)
    if limit < 1:
        raise InputError(f"The limit must be at least 1, not {limit}.")
    seeds = sorted({seed for name in files for seed in _seeds(read_text(name))})[:limit]
    if not seeds:
        raise InputError(f"{', '.join(files)}: no sentence has from 8 to 40 words.")
    done = _finished(Path(output))
    wanted = sorted((s for s in seeds if s.id not in done), key=lambda s: len(s.sentence))
    try:
        tokenizer = AutoTokenizer.from_pretrained(generator)
        model = AutoModelForSeq2SeqLM.from_pretrained(generator).eval()
    except (OSError, ValueError) as error:
        raise InputError(f"{generator}: this generator cannot be loaded: {error}") from None
    with open(output, "a", encoding="utf-8") as file, torch.inference_mode():
        for batch in chunked(tqdm(wanted, unit="question", disable=None), _BATCH):
            prompts = [_PROMPT.format(seed.sentence) for seed in batch]
            inputs = tokenizer(prompts, padding=True, return_tensors="pt")
            made = model.generate(**inputs, max_new_tokens=18, do_sample=False)
            questions = tokenizer.batch_decode(made, skip_special_tokens=True)
            for seed, question in zip(batch, questions, strict=True):
                if question.strip():
                    line = {"id": seed.id, "question": question, "context": seed.context}
                    file.write(json.dumps(line) + "\n")
            file.flush()
    return {"questions": len(_finished(Path(output))), "already_made": len(done)}


def _seeds(text: str) -> Iterator[_Seed]:
    """An id is a hash, so that their order is a fixed shuffle."""
    gap = r"\n\s*\n" if re.search(r"\n\s*\n", text.strip()) else r"\n"
    for paragraph in re.split(gap, text):
        paragraph = " ".join(paragraph.split())
        parts = [paragraph[start:end] for start, end in sentences(paragraph)]
        for at, sentence in enumerate(parts):
            if 8 <= len(sentence.split()) <= 40:
                around = (parts[max(0, at - a) : at + 1 + b] for a, b in ((1, 1), (1, 0), (0, 1)))
                fitting = (c for c in map(" ".join, around) if len(c.split()) <= _CONTEXT_WORDS)
                context = next(fitting, sentence)
                digest = hashlib.sha256(f"{sentence}\n{context}".encode()).hexdigest()
                yield _Seed(_PREFIX + digest[:16], sentence, context)


def _finished(output: Path) -> set[str]:
    """The ids in an earlier output. A last line that a kill has cut is taken off."""
    content = output.read_bytes() if output.is_file() else b""
    start = b'{"id": "' + _PREFIX.encode()
    *lines, cut = content.split(b"\n")
    if not all(line.startswith(start) for line in lines) or cut[: len(start)] != start[: len(cut)]:
        raise InputError(f"{output}: this holds something else. Name another output file.")
    if cut:
        with output.open("rb+") as file:
            file.truncate(len(content) - len(cut))
    return {json.loads(line)["id"] for line in lines}
