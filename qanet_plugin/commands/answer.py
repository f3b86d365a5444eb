"""The subcommand that asks one question of text files."""

import argparse
import json
import logging
from typing import Any

from allennlp.commands.subcommand import Subcommand
from overrides import overrides

from qanet_plugin.commands.base import Command, add_device_argument
from qanet_plugin.data.formats.text import STANDARD_INPUT, read_text
from qanet_plugin.data.tokens import tokenize_cleaned
from qanet_plugin.locations import SHIPPED_MODEL
from qanet_plugin.predictors.api import Reader
from qanet_reader.decoding.sentences import printable, sentence_around
from qanet_reader.text.requests import MAX_CHARACTERS


@Subcommand.register("answer")
class Answer(Command):
    """Answer a question from text files, or say that they hold no answer."""

    @overrides
    def add_arguments(self, parser: argparse.ArgumentParser) -> None:
        parser.add_argument("question")
        parser.add_argument("files", nargs="*", help="UTF-8 text; standard input if none, or for -")
        parser.add_argument("--json", action="store_true", help="print one line of JSON")
        parser.add_argument("--top-k", type=int, default=1, help="how many separate spans to show")
        parser.add_argument("--always-answer", action="store_true", help="never decline")
        parser.add_argument(
            "--model", help="a model.tar.gz, a run's folder or a shipped model's name"
        )
        add_device_argument(parser)

    @overrides
    def run(self, args: argparse.Namespace) -> None:
        logging.getLogger("allennlp").setLevel(logging.WARNING)
        names = list(dict.fromkeys(args.files or [STANDARD_INPUT]))
        texts: list[str] = []
        for name in names:
            texts.append(read_text(name, MAX_CHARACTERS - sum(map(len, texts))))
        reader = Reader.load(args.model or SHIPPED_MODEL, cuda_device=args.cuda_device)
        found = reader.answer(
            args.question,
            texts,
            top_k=args.top_k,
            always_answer=args.always_answer or None,
            distinct=True,
        )
        result = found.to_json(with_context_index=True)
        for item in (result, *result["candidates"]):
            item.update(_place(item, names, texts))
        if args.json:
            print(json.dumps(result))
            return
        if found.question_truncated:
            print("The question is too long, so only its end was read.")
        if not found.answer:
            print(f"No answer (probability {found.no_answer_probability:.2f}).")
            if args.top_k == 1 or not found.candidates:
                return
            print("The best guesses:")
        for span, place in zip(found.candidates, result["candidates"], strict=True):
            text = texts[span.context_index]
            first, last = sentence_around(text, span.start, span.end, tokenize_cleaned)
            marked = f"{text[first : span.start]}[{span.answer}]{text[span.end : last]}"
            print(f"{printable(span.answer)} (probability {span.score:.2f})")
            print(f"  {printable(place['file'])}:{place['line']}: {printable(marked)}")


def _place(item: dict[str, Any], names: list[str], texts: list[str]) -> dict[str, Any]:
    if (index := item["context_index"]) is None:
        return dict.fromkeys(("file", "line", "sentence"))
    text = texts[index]
    return {
        "file": names[index],
        "line": text.count("\n", 0, item["start"]) + 1,
        "sentence": text[
            slice(*sentence_around(text, item["start"], item["end"], tokenize_cleaned))
        ],
    }
