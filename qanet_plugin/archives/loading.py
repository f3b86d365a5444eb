"""Loads or unpacks an archive, and says which of its files is at fault if that fails."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Optional

from allennlp.models import archival
from allennlp.models.archival import Archive

from qanet_bootstrap.archives import ArchiveError
from qanet_plugin.archives.contents import WEIGHTS, Contents, broken, empty_archive, stored_config
from qanet_plugin.archives.known_keys import check_keys, overridden
from qanet_plugin.archives.locating import STAND_IN, locate
from qanet_plugin.archives.runs import gather
from qanet_plugin.devices import check_device
from qanet_plugin.errors import InputError
from qanet_plugin.storage.locations import PathOrStr


class _UnsafeWeights(ArchiveError, pickle.UnpicklingError):
    """PyTorch's own error advises switching its protection off."""


def load_model(
    location: PathOrStr, cuda_device: int = -1, overrides: Optional[dict[str, Any]] = None
) -> Archive:
    check_device(cuda_device)
    check_overrides(location, overrides)
    with blaming(location):
        return archival.load_archive(locate(location), cuda_device, overrides or "")


def check_overrides(location: PathOrStr, overrides: str | dict[str, Any] | None) -> None:
    """Only the parts that they change, since an archive may name components of a run long gone."""
    if overrides and (stored := stored_config(locate(location))):
        changed = overridden(stored, overrides)
        check_keys({key: part for key, part in changed.items() if part != stored.get(key)})


@contextmanager
def blaming(location: PathOrStr) -> Iterator[None]:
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
