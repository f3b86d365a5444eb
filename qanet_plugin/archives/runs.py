"""Makes an archive of a training run's folder."""

import glob
import logging
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Optional

from transformers import AutoConfig, AutoTokenizer

from qanet_plugin.archives.contents import (
    ARCHIVE,
    BEST_WEIGHTS,
    OTHER_FILES,
    WEIGHTS,
    Contents,
    empty_archive,
    stored_config,
)
from qanet_plugin.archives.settings import is_ours, transformer_parts
from qanet_plugin.storage.locations import PathOrStr

logger = logging.getLogger(__name__)


def archive_run(
    serialization_dir: PathOrStr,
    weights: str = BEST_WEIGHTS,
    archive_path: Optional[PathOrStr] = None,
    include_in_archive: Optional[list[str]] = None,
) -> Optional[str]:
    """AllenNLP's `archive_model` for our models. None for any other, or without weights."""
    run = Path(serialization_dir)
    if not ((run / weights).exists() and is_ours(stored_config(run))):
        return None
    output = Path(archive_path or run)
    output = output / ARCHIVE if output.is_dir() else output
    logger.info("Writing %s", output)
    with empty_archive() as contents:
        gather(contents, run, weights, include_in_archive or ())
        contents.save(output)
    return str(output)


def gather(contents: Contents, run: Path, weights: PathOrStr, more: Iterable[str] = ()) -> None:
    """Copy from a run's folder, and add what its transformers need besides their weights."""
    shutil.copy(run / weights, contents.folder / WEIGHTS)
    for name in {n for pattern in (*OTHER_FILES, *more) for n in glob.glob(pattern, root_dir=run)}:
        (contents.folder / name).parent.mkdir(parents=True, exist_ok=True)
        if (run / name).is_dir():
            shutil.copytree(run / name, contents.folder / name, dirs_exist_ok=True)
        else:
            shutil.copy(run / name, contents.folder / name)
    for _, part in transformer_parts(contents.config()):
        name, options = part["model_name"], _hub_options(part)
        if not (target := contents.transformer(name)).exists():
            AutoTokenizer.from_pretrained(name, **options).save_pretrained(target)
            AutoConfig.from_pretrained(name, **options).save_pretrained(target)


def _hub_options(part: dict[str, Any]) -> dict[str, Any]:
    given = {**(part.get("transformer_kwargs") or {}), **(part.get("tokenizer_kwargs") or {})}
    where = ("revision", "subfolder", "cache_dir", "token", "local_files_only")
    return {key: given[key] for key in where if key in given}
