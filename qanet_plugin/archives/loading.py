"""Loads or unpacks an archive, and says which of its files is at fault if that fails."""

import logging
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Optional

from allennlp.common.params import parse_overrides
from allennlp.models import archival
from allennlp.models.archival import Archive

from qanet_bootstrap.archives import ArchiveError
from qanet_plugin.archives.contents import WEIGHTS, Contents, broken, empty_archive, stored_config
from qanet_plugin.archives.known_keys import check_keys, overridden
from qanet_plugin.archives.locating import STAND_IN, locate
from qanet_plugin.archives.runs import gather
from qanet_plugin.devices import check_device, first_device
from qanet_plugin.errors import InputError
from qanet_plugin.storage.locations import PathOrStr

logger = logging.getLogger(__name__)

# Tells an override from a stored setting of the same value.
PRECISION_IS_GIVEN = "precision_is_given"


class _UnsafeWeights(ArchiveError, pickle.UnpicklingError):
    """PyTorch's own error advises switching its protection off."""


def load_model(
    location: PathOrStr, cuda_device: int | None = -1, overrides: Optional[dict[str, Any]] = None
) -> Archive:
    """Without any shortcut. A `cuda_device` of None takes a GPU if there is one."""
    cuda_device, overrides = loading_options(location, cuda_device, overrides)
    with naming_archive_in_errors(location):
        return archival.load_archive(locate(location), cuda_device, overrides or "")


def loading_options(
    location: PathOrStr, cuda_device: int | None, overrides: str | dict[str, Any] | None
) -> tuple[int, dict[str, Any]]:
    """The device and the overrides for AllenNLP's `load_archive`, once both are checked."""
    changes = parse_overrides(overrides) if isinstance(overrides, str) else dict(overrides or {})
    is_open = cuda_device is None and first_device() >= 0
    config = stored = ((changes or is_open) and stored_config(locate(location))) or {}
    if changes and stored:  # Only the parts that change: the others may name what is long gone.
        config = overridden(stored, changes)
        check_keys(_changed(config, stored))
    if "model.precision" in changes:
        changes[PRECISION_IS_GIVEN] = True
    if cuda_device is not None:
        check_device(cuda_device)
        return cuda_device, changes
    if is_open and not config.get("model", {}).get("int8"):
        try:
            check_device(0)
            return 0, changes
        except InputError as error:
            logger.warning("%s This runs on the CPU.", error)
    return -1, changes


def _changed(config: dict[str, Any], stored: Any) -> dict[str, Any]:
    """With the types that say what the changed keys belong to."""
    stored = stored if isinstance(stored, dict) else {}
    return {
        key: _changed(value, stored.get(key)) if isinstance(value, dict) else value
        for key, value in config.items()
        if key == "type" or value != stored.get(key)
    }


@contextmanager
def naming_archive_in_errors(location: PathOrStr) -> Iterator[None]:
    """If the block fails and one of the archive's files is broken, that is the error."""
    try:
        yield
    except (ArchiveError, BrokenPipeError, InputError):
        raise
    except pickle.UnpicklingError:
        raise _UnsafeWeights(
            f"{location}: {WEIGHTS} is broken, or holds more than tensors. It is not loaded."
        ) from None
    except Exception as error:
        if "state_dict" in str(error) or "Error loading state dict" in str(error):
            detail = " ".join(str(error).split())[:300]
            raise broken(
                location, f"{WEIGHTS} does not fit its config and vocabulary", detail
            ) from None
        with opened_archive(location):  # It checks each file.
            pass
        raise


@contextmanager
def opened_archive(location: PathOrStr) -> Iterator[Contents]:
    """A temporary copy of an archive's files, which may be changed and saved."""
    path = locate(location)
    if path.is_dir():
        Contents(path).check(location)
        with empty_archive() as contents:
            more = Contents(path).config().get("include_in_archive") or ()
            gather(contents, path, Path(archival.get_weights_path(path)).name, more)
            if path.name.startswith(STAND_IN):
                contents.set_weights(load_model(path).model.state_dict())
            yield contents
    else:
        with archival.extracted_archive(path) as folder:
            Contents(Path(folder)).check(location)
            yield Contents(Path(folder))
