import tomllib

from tests.support import ROOT


def test_the_root_distribution_has_the_runtimes_dependencies():
    root, runtime = (
        set(tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"])
        for folder in (ROOT, ROOT / "runtime")
    )
    assert runtime < root
