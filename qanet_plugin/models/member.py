"""A trained reader that lives inside another model's archive."""

import logging
from pathlib import Path
from typing import Optional

from allennlp.common import FromParams, Params
from allennlp.common.params import remove_keys_from_params
from allennlp.data import DatasetReader
from allennlp.models import Model
from overrides import overrides
from torch import Tensor, nn

from qanet_plugin.archives.contents import Contents
from qanet_plugin.archives.loading import load_model, opened_archive
from qanet_plugin.archives.locating import SHIPPED
from qanet_plugin.data.batches import QuestionBatch
from qanet_plugin.data.reader import SquadV2Reader
from qanet_plugin.errors import InputError
from qanet_plugin.models.window_model import WindowModel

logger = logging.getLogger(__name__)


class Member(nn.Module, FromParams):
    """A frozen reader with a vocabulary of its own.

    Given `pretrained_file`, an archive, it copies that archive's config and vocabulary into the
    run's folder. AllenNLP removes the key when it loads the new archive, and the member is then
    rebuilt from that copy; its weights are among the outer model's. A `shipped` reader is
    only named: its weights never change, so they stay out of the archive.
    """

    def __init__(
        self,
        serialization_dir: str,
        name: str,
        pretrained_file: Optional[str] = None,
        shipped: Optional[str] = None,
    ) -> None:
        super().__init__()
        if not name.isalnum():
            raise InputError(f'A member\'s name may hold only letters and digits, not "{name}".')
        outer = Contents(Path(serialization_dir))
        contents = outer.member(name)
        if pretrained_file:
            with opened_archive(pretrained_file) as source:
                archive = load_model(source.folder)
                outer.add_member(name, source)
            model, reader = archive.model, archive.validation_dataset_reader
        elif shipped:
            if shipped not in SHIPPED:
                raise InputError(f'The member "{name}": no shipped model is named "{shipped}".')
            archive = load_model(SHIPPED[shipped])
            model, reader = archive.model, archive.validation_dataset_reader
            self.register_state_dict_post_hook(_leave_out)
            self.register_load_state_dict_pre_hook(_keep)
        elif contents.folder.is_dir():
            config, folder = Params(contents.config()), str(contents.folder)
            remove_keys_from_params(config["model"])
            vocab = contents.vocabulary()
            model = Model.from_params(config["model"], vocab=vocab, serialization_dir=folder)
            settings = config.get("validation_dataset_reader") or config["dataset_reader"]
            reader = DatasetReader.from_params(settings, serialization_dir=folder)
        else:
            raise InputError(f'The member "{name}" needs a pretrained_file.')
        self._name = pretrained_file or f'The member "{name}"'
        if not isinstance(model, WindowModel) or not isinstance(reader, SquadV2Reader):
            raise InputError(f"{self._name}: {type(model).__name__} is not one of our readers.")
        if type(model).pipeline is not WindowModel.pipeline:
            raise InputError(
                f"{self._name}: a read_verify model cannot be part of another. "
                "Name a reader alone, such as qanet-distilled."
            )
        if reader.makes_own_instances and pretrained_file:
            raise InputError(
                f"{self._name}: a member reads the outer model's windows, so it cannot have a "
                f"dataset reader that makes its own instances, as {type(reader).__name__} does."
            )
        if not shipped and contents.format() == 1 and tuple(model.calibration) != (1, 0):
            model.calibration = (1.0, 0.0)
            logger.warning(
                "%s is read without its calibration, as it was when this archive's threshold was "
                "fitted. Build the archive again to use it.",
                self._name,
            )
        model.precision = None  # It is the outer model that is outer one.
        self.model = model.requires_grad_(False).eval()
        self.dataset_reader, self.shipped = reader, shipped
        self._windower = reader.windower

    @overrides(check_signature=False)
    def train(self, mode: bool = True) -> "Member":
        return self  # Frozen means without dropout, too.

    def indexed(self, batch: QuestionBatch) -> QuestionBatch:
        """The batch as this member indexes it."""
        outer, own = batch.form.tokenizer_settings, self._windower.tokenizer_settings
        if outer != own:
            raise InputError(
                f"{self._name} was trained with the tokenizer {own or 'squad_v2'}, and is outer "
                f"the tokens of {outer or 'squad_v2'}. They must be the same."
            )
        return self._windower.adopt(batch)


def _leave_out(member: Member, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    for key in [key for key in state if key.startswith(prefix)]:
        del state[key]


def _keep(member: Member, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    state.update(member.model.state_dict(prefix=f"{prefix}model."))


class ModelOfMembers(WindowModel):
    """A model whose own vocabulary is empty, because its members bring theirs."""

    @overrides
    def extend_embedder_vocab(
        self, embedding_sources_mapping: Optional[dict[str, str]] = None
    ) -> None:
        """AllenNLP would fit the members' embedders to the outer vocabulary at every load."""
