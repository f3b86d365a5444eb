"""Imports point downward, as docs/architecture.md lists the layers."""

import ast
import tomllib

import pytest

from tests.support import ROOT

LAYERS = [
    *("qanet_plugin.__init__", "qanet_plugin.registry", "qanet_plugin.commands"),
    *("qanet_plugin.reports", "qanet_plugin.tools", "qanet_plugin.predictors"),
    *("qanet_plugin.training", "qanet_plugin.models", "qanet_plugin.metrics"),
    *("qanet_plugin.modules", "qanet_plugin.data", "qanet_plugin.archives"),
    *(
        "qanet_plugin.hub",
        "qanet_plugin.locations",
        "qanet_plugin.downloads",
        "qanet_plugin.storage",
        "qanet_plugin.errors",
        "qanet_bootstrap",
    ),
    *("qanet_reader.__init__", "qanet_reader.cli", "qanet_reader.server", "qanet_reader.commands"),
    *("qanet_reader.documents", "qanet_reader.reader", "qanet_reader.model_file"),
    *("qanet_reader.lines", "qanet_reader.api", "qanet_reader.files"),
    *("qanet_reader.decoding", "qanet_reader.text", "qanet_reader.errors", "qanet_reader"),
]


def imports_by_module():
    found = {}
    for top, package in (
        (ROOT, "qanet_plugin"),
        (ROOT, "qanet_bootstrap"),
        (ROOT / "runtime", "qanet_reader"),
    ):
        for path in (top / package).rglob("*.py"):
            names = found[".".join(path.relative_to(top).with_suffix("").parts)] = set()
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.Import):
                    names.update(alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return found


IMPORTS = imports_by_module()


def within(name, package):
    return f"{name}.".startswith(f"{package}.")


def depth(name):
    return next(index for index, layer in enumerate(LAYERS) if within(name, layer))


def imports_of(package):
    return [(m, name) for m, names in IMPORTS.items() if within(m, package) for name in names]


@pytest.mark.parametrize("package", ["qanet_plugin", "qanet_bootstrap", "qanet_reader"])
def test_imports_point_downward(package):
    ours = [(module, name) for module, name in imports_of(package) if name.startswith("qanet_")]
    assert ours
    assert [(module, name) for module, name in ours if depth(name) < depth(module)] == []


def test_the_runtime_needs_no_heavy_library():
    used = {name.split(".")[0] for _, name in imports_of("qanet_reader")}
    assert used.isdisjoint({"torch", "allennlp", "spacy", "transformers", "scipy", "onnx"})


def test_the_root_distribution_has_the_runtimes_dependencies():
    root, runtime = (
        set(tomllib.loads((folder / "pyproject.toml").read_text())["project"]["dependencies"])
        for folder in (ROOT, ROOT / "runtime")
    )
    assert runtime < root


def test_modules_read_no_files():
    readers = ("qanet_plugin.archives", "qanet_plugin.locations", "qanet_plugin.data.formats")
    used = {name for _, name in imports_of("qanet_plugin.modules")}
    assert [name for name in used if name.startswith((*readers, "allennlp.models"))] == []


def test_only_one_module_opens_archives():
    """Word vectors may come in a tar file too."""
    openers = ("tarfile", "allennlp.models.archival", "allennlp.models.load_archive")
    found = {module for module, name in imports_of("qanet_plugin") if name.startswith(openers)}
    assert found - {"qanet_plugin.data.formats.vectors"} == {"qanet_plugin.archives"}
