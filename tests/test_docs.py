import re
import shlex
import shutil
import subprocess

import pytest
from allennlp.commands import parse_args

from tests.support import ALLENNLP, FIXTURES, ROOT, load_weights

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(pattern.findall(page.read_text()))
    ]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^#)]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize("code", blocks("python"))
def test_python_examples_print_what_they_say(code, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(code, {})
    printed = capsys.readouterr().out.splitlines()
    stated = re.findall(r"^ *print\(.*?\)(?:  # (.*))?$", code, re.MULTILINE)
    assert len(printed) >= len(stated) > 0
    assert all(line.startswith(start) for line, start in zip(printed, stated, strict=False))


def test_commands_have_real_options_and_configs(monkeypatch):
    script = "".join(block.values[0] for block in blocks("sh")).replace("\\\n", " ")
    commands = re.findall(r"^(?:\w+=\S+ )?(allennlp .*)", script, re.MULTILINE)
    assert commands
    monkeypatch.setattr("sys.argv", shlex.split(commands[0], comments=True))
    parser, _ = parse_args()
    for command in commands:
        args = parser.parse_args(shlex.split(command, comments=True)[1:])
        config = getattr(args, "param_path", "")
        assert (ROOT / config).exists() or any(f'title="{config}"' in p.read_text() for p in PAGES)


@pytest.mark.parametrize("source", blocks("jsonnet"))
def test_config_examples_train(source, tmp_path, allennlp):
    configs = shutil.copytree(ROOT / "training_configs", tmp_path / "configs")
    (configs / "mine.jsonnet").write_text(source)
    one_step = '{"trainer.num_epochs": 1, "data_loader.batches_per_epoch": 1}'
    allennlp("train", configs / "mine.jsonnet", "-s", tmp_path / "run", "-o", one_step)
    arguments = ("Who?", FIXTURES / "uranus.txt", "--model", tmp_path / "run/model.tar.gz")
    assert "uranus.txt:" in allennlp("answer", *arguments, "--always-answer")


@pytest.mark.slow
def test_the_page_on_your_own_component_leads_from_an_empty_folder_to_answers(tmp_path):
    page = (ROOT / "docs/extending.md").read_text()
    for name, content in re.findall(r'^```\w+ title="(.*?)"\n(.*?)^```', page, re.DOTALL | re.M):
        (tmp_path / name).write_text(content)
    for command in re.findall("^allennlp (.*)", page, re.MULTILINE):
        arguments = [ALLENNLP, *shlex.split(command)]
        printed = subprocess.check_output(arguments, cwd=tmp_path, text=True)
    assert re.findall(r'"best_span_str": "(.*)"', printed) == ["1781", ""]
    own = {"verifier.head.weight", "network.embedding_encoder.convolution.weight"}
    assert own <= set(load_weights(tmp_path / "out/best.th"))
