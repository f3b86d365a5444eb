"""What an index takes in of a file: its passages without secrets, and why not more."""

from pathlib import Path
from typing import NamedTuple

from qanet_reader.documents import exclusions
from qanet_reader.documents.builder import ONLY_PICTURES
from qanet_reader.documents.credentials import masked, withholding_password_tables
from qanet_reader.documents.document import Document
from qanet_reader.documents.encodings import BinaryFileError
from qanet_reader.documents.exclusions import Omission
from qanet_reader.documents.passages import passages
from qanet_reader.documents.reading import read_document, suffix_of
from qanet_reader.documents.walking import File
from qanet_reader.errors import InputError


class Intake(NamedTuple):
    file: File
    passages: list[Document]
    omission: Omission | None = None


def take_in(file: File, skip_secrets: bool) -> Intake:
    try:
        if file.is_named or not skip_secrets:
            document, omission = read_document(Path(file.path), file.path), None
        else:
            document, omission = _without_secrets(file.path)
    except InputError as error:
        kind = "binary" if isinstance(error, BinaryFileError) else "unreadable"
        return Intake(file, [], Omission(kind, str(error).removeprefix(file.path).lstrip(":, ")))
    is_script = document.text.startswith("#!/") and not suffix_of(file.path)
    if is_script and not (file.is_named or file.is_included):
        return Intake(file, [], exclusions.NOT_A_DOCUMENT)
    stretches = list(passages(document))
    if document.unread:
        kind = "unreadable" if document.unread == ONLY_PICTURES else exclusions.PARTLY_READ
        omission = Omission(kind, f"{document.unread} {omission.cause if omission else ''}".strip())
    return Intake(file, stretches, omission)


def _without_secrets(path: str) -> tuple[Document, Omission | None]:
    with withholding_password_tables() as tables:
        document = read_document(Path(path), path)
    if tables and not document.text.strip():
        return document, exclusions.PASSWORD_TABLE
    shown = masked(document)
    return shown, exclusions.MASKED if tables or shown != document else None
