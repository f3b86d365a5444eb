import pytest

from qanet_reader.documents.passages import passages
from qanet_reader.documents.reading import read_document
from qanet_reader.documents.wholes import widened

HOW = "How do I restart it?"
COMMAND = "sudo systemctl restart tide"
RESTART = {
    "a.md": f"# Restarting\n\nTo restart it, run:\n\n```sh\n{COMMAND}\n```\n\nThen wait.",
    "a.html": f"<h1>Restarting</h1><p>To restart it, run:<pre>{COMMAND}</pre><p>Then wait.",
    "a.rst": f"Restarting\n==========\n\nTo restart it, run::\n\n  {COMMAND}\n\nThen wait.",
    "a.txt": f"Restarting\n==========\n\nTo restart it, run:\n\n  {COMMAND}\n\nThen wait.",
}
KIT = "Bring these things:\n\n- a rope\n- two oars\n- a lamp\n\nIt is cold."
LISTED = "\u2022 a rope\n\u2022 two oars\n\u2022 a lamp"
ROOMS = "|Room|Floor|Price|\n|-|-|-|\n|Oak|3|9.50|"
EXISTS = "fs.exists() is deprecated, but fs.existsSync() is not."


def answer(path, source, question, span):
    path.write_text(source)
    (passage,) = passages(read_document(path, path.name))
    start = passage.text.index(span)
    return passage.text[slice(*widened(question, passage, start, start + len(span)))]


@pytest.mark.parametrize("span", ["sudo systemctl", "Restarting", "run"])
@pytest.mark.parametrize("name", RESTART)
def test_how_do_i_gets_the_whole_command(tmp_path, name, span):
    assert answer(tmp_path / name, RESTART[name], HOW, span) == COMMAND


@pytest.mark.parametrize(
    ("source", "question", "span", "expected"),
    [
        (f"Use `{COMMAND}` for that.", HOW, "systemctl", COMMAND),
        ("```\ncd tide\n\nmake \\\n  run\n```", HOW, "make", "cd tide\n\nmake \\\n  run"),
        ("```\n$ stop\nok\n$ start --now\n```", HOW, "start", "$ start --now"),
        ("# auto_restart\n\nType: boolean", HOW, "auto_restart", "auto_restart"),
        (
            "# Restarting\n\n1. Stop it.\n2. Start it.",
            HOW,
            "Restarting",
            "1. Stop it.\n2. Start it.",
        ),
        (
            f"It is old. `{EXISTS[:11]}`{EXISTS[11:]} Use it.",
            "is fs.exists deprecated?",
            "fs.existsSync() is not",
            EXISTS,
        ),
        ("It is red, and old.", "Is it red or blue?", "red", "red"),
        (KIT, "What things should I bring?", "two oars", LISTED),
        (KIT, "What do I need?", "these things", LISTED),
        (KIT, "What should I bring?", "a rope", LISTED),
        (KIT, "What should I bring besides oars?", "a rope", "a rope"),
        (ROOMS, "Which floor is Oak on?", "3. For Oak, the Price is 9.50", "3"),
        (ROOMS, "Which floor is Oak on?", "the Floor", "3"),
        (ROOMS, "What is Oak's price?", "3. For Oak, the Price is 9", "9.50"),
        (ROOMS, "Which room is on floor 3?", "Oak", "Oak"),
        (KIT, "How many oars do I need?", "two", "two"),
        (f"Use `{COMMAND}` for that.", "Which service is it?", "tide", "tide"),
        ("It holds 10<sup>6</sup> items.", "How many?", "10\u2076", "10\u2076"),
    ],
)
def test_an_answer_is_what_was_asked_for(tmp_path, source, question, span, expected):
    assert answer(tmp_path / "a.md", source, question, span) == expected
