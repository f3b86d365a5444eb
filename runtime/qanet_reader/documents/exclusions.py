"""What a folder leaves out unless it is told otherwise."""

import re

_DEPENDENCIES = {"node_modules", "bower_components", "__pycache__", "site-packages"}
_BACKUP = re.compile(r"~$|^#.*#$|\.(bak|backup|bkp|old|orig|save|sw[op]|tmp|wbk)(\.?\d+)?$", re.I)
_KEY_FILE = re.compile(
    r"""^id_(rsa|dsa|ecdsa|ed25519)
    | \.(pem|key|p12|pfx|ppk|jks|keystore|kdbx|ovpn|env|tfstate|tfvars)$
    | ^(.*[-_. ])?(credentials?|secrets?|passwords?|passwd|htpasswd|api[-_ ]?keys?)
      (\.(txt|csv|json|ya?ml|toml|ini|cfg|conf|xml|properties))?$""",
    re.IGNORECASE | re.VERBOSE,
)
# In any file: a private key, or a token in the form that a well-known service gives them.
_KEY = re.compile(
    r"""PRIVATE\ KEY(?:\ BLOCK)?-----(?:\s|\\n|[\w-]+:.*\n){1,12}[A-Za-z0-9+/]{16}
    | \b(?:AKIA(?![0-9A-Z]{9}EXAMPLE)[0-9A-Z]{16}|gh[pousr]_\w{36}|github_pat_\w{50}
         |xox[abpr]-\d{8,}-|sk_live_\w{20}|sk-(?:proj|ant)-[\w-]{30}|AIza[\w-]{35})""",
    re.VERBOSE,
)
# In a file of settings: a password with a value that is no variable and no placeholder.
_SETTINGS_FILE = re.compile(
    r"(^[^.]*|\.(json|ya?ml|toml|ini|cfg|conf|config|cnf|properties|sh|py|php))$", re.I
)
_PASSWORD = re.compile(
    r"""^[ \t]*(?:export[ ])?["']?[\w.-]{0,40}(?:password|passwd|secret|api_?key|access_key|token)
    ["']?[ \t]*[:=][ \t]*["']?(?![$<{%]|\w+[.(\[]\w*[("'])[^\s"']{6,}["']?,?[ \t]*\r?$""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


def exclusion_by_name(name: str, is_folder: bool) -> str | None:
    """The kind that it is skipped as."""
    if is_folder:
        return "ignored" if name in _DEPENDENCIES else None
    return "backup" if _BACKUP.search(name) else "secret" if _KEY_FILE.search(name) else None


def holds_credentials(name: str, text: str) -> bool:
    return bool(_KEY.search(text) or (_SETTINGS_FILE.search(name) and _PASSWORD.search(text)))
