"""What a folder leaves out by its name, and what a user is told about that."""

import re
from typing import NamedTuple

from qanet_reader.documents.reading import is_document

_DEPENDENCIES = {"node_modules", "bower_components", "__pycache__", "site-packages"}
_BACKUP = re.compile(r"~$|^#.*#$|\.(bak|backup|bkp|old|orig|save|sw[op]|tmp|wbk)(\.?\d+)?$", re.I)
_KEY_FILE = re.compile(
    r"""^id_(rsa|dsa|ecdsa|ed25519) | ^(shadow|pgpass|netrc|kubeconfig)$
    | \.(pem|key|p12|pfx|ppk|jks|keystore|kdbx|ovpn|env|tfstate|tfvars)$""",
    re.IGNORECASE | re.VERBOSE,
)
# Both match a name's words. "Passwords for the office" and "wifi password" hold credentials. "The
# Secret Garden" does not, and neither does a page about them, as "Resetting passwords" is.
_HOLDS_CREDENTIALS = re.compile(
    r"""(passwords|passphrases|credentials|secrets)\b | \b(ht)?passwd\b
    | \b(logins|creds|pws|pwds|(recovery|backup|2fa)\ codes)\b
    | \b(api|access|private|secret|ssh)\ ?keys\b | ^(keys|tokens)$
    | (password|passphrase|credential|secret|\b(api|access|private)\ ?key|\b(api|access|auth)\ token
       |^token)(\ (list|sheet|file|vault|export|backup|copy|old|new|final|for\ .*))*$""",
    re.VERBOSE,
)
_ABOUT_CREDENTIALS = re.compile(
    r"""^(how|about|(re)?set(ting)?|chang(e|ing)|forgot(ten)?|us(e|ing)|manag(e|ing)|creat(e|ing)
          |choos(e|ing)|rotat(e|ing)|stor(e|ing)|handling|configur(e|ing))\b
    | \b(policy|policies|guide|guidelines|howto|faq|management|rotation|reset|rules)$""",
    re.VERBOSE,
)


class Omission(NamedTuple):
    """Why a file, or a part of it, is not read."""

    kind: str
    cause: str


HIDDEN = Omission("hidden", "its name marks it as hidden. Name it to read it.")
EXCLUDED = Omission("excluded", "--exclude matches it. Name it to read it.")
IGNORED = Omission("ignored", ".gitignore names it. Name it, or give --no-ignore.")
LINKED = Omission("linked from outside", "it links to a place outside. Name it to read it.")
SPECIAL = Omission("binary", "it is a device, a socket or a pipe.")
NOT_A_DOCUMENT = Omission(
    "not a document", "it is of no document format. If it is text, name it, or give --include GLOB."
)
PASSWORD_TABLE = Omission("secret", "it has a column of passwords. Name it, or give --no-ignore.")
PARTLY_READ = "partly read"
MASKED = Omission(
    PARTLY_READ,
    "what looks like a password or a key is left out of it. Name it, or give --no-ignore.",
)
_DEPENDENCY = Omission("ignored", "it holds dependencies. Name it, or give --no-ignore.")
_COPY = Omission("backup", "its name marks it as a backup. Name it to read it.")
_SECRET = Omission("secret", "its name says that it holds credentials. Name it to read it.")


def omission_by_name(name: str, is_folder: bool) -> Omission | None:
    """What `--no-ignore` would let through."""
    if is_folder and name in _DEPENDENCIES:
        return _DEPENDENCY
    if not is_folder and _BACKUP.search(name):
        return _COPY
    stem = name if is_folder else re.sub(r"(?<=.)\.\w{1,10}(\.(gz|bz2|xz))?$", "", name)
    words = " ".join(
        re.findall(r"2fa|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", stem).lower())
    )
    holds = _HOLDS_CREDENTIALS.search(words) and not _ABOUT_CREDENTIALS.search(words)
    return _SECRET if holds or (not is_folder and _KEY_FILE.search(name)) else None


def omission_by_format(name: str) -> Omission | None:
    """What `--include` would let through. A backup counts as what it is a copy of."""
    return None if is_document(_BACKUP.sub("", name)) else NOT_A_DOCUMENT
