"""A trained reader that lives inside another model's archive."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Optional

from allennlp.common import FromParams, Params
from allennlp.common.params import remove_keys_from_params
from allennlp.data import DatasetReader, Vocabulary
from allennlp.models import Model, archival
from overrides import overrides
from torch import nn

from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.files import local_path
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.errors import InputError
from qanet_plugin.models.window_model import WindowModel

FOLDER = "members"


class Member(nn.Module, FromParams):
    """A frozen reader with a vocabulary of its own.

    Given `pretrained_file`, an archive, it copies that archive's config and vocabulary to
    `members/<name>` in the run's folder. AllenNLP removes the key when it loads the new archive,
    and the member is then rebuilt from that copy; its weights are among the outer model's.
    """

    def __init__(
        self, serialization_dir: str, name: str, pretrained_file: Optional[str] = None
    ) -> None:
        super().__init__()
        folder = Path(serialization_dir, FOLDER, name)
        if not name.isalnum():
            raise InputError(f'A member\'s name may hold only letters and digits, not "{name}".')
        if pretrained_file:
            with archival.extracted_archive(local_path(pretrained_file)) as source:
                archive = archival.load_archive(source)
                shutil.copytree(
                    source, folder, ignore=shutil.ignore_patterns("*.th"), dirs_exist_ok=True
                )
            model, reader = archive.model, archive.validation_dataset_reader
        elif folder.is_dir():
            config = Params.from_file(folder / archival.CONFIG_NAME)
            remove_keys_from_params(config["model"])
            vocab = Vocabulary.from_files(folder / "vocabulary")
            model = Model.from_params(config["model"], vocab=vocab, serialization_dir=str(folder))
            reader = DatasetReader.from_params(config["dataset_reader"])
        else:
            raise InputError(
                f'The member "{name}" needs a pretrained_file, and its config needs '
                f'include_in_archive: ["{FOLDER}"].'
            )
        if not isinstance(model, WindowModel) or not isinstance(reader, SquadV2Reader):
            raise InputError(
                f"{pretrained_file}: {type(model).__name__} is not one of our readers."
            )
        self.model = model.requires_grad_(False).eval()
        self._indexers = reader.token_indexers

    @overrides(check_signature=False)
    def train(self, mode: bool = True) -> "Member":
        return self  # Frozen means without dropout, too.

    def own(self, batch: QuestionBatch) -> QuestionBatch:
        """The batch as this member indexes it."""
        return replace(batch, indexers=self._indexers)


class ModelOfMembers(WindowModel):
    """A model whose own vocabulary is empty, because its members bring theirs."""

    @overrides
    def extend_embedder_vocab(
        self, embedding_sources_mapping: Optional[dict[str, str]] = None
    ) -> None:
        """AllenNLP would fit the members' embedders to the outer vocabulary at every load."""
