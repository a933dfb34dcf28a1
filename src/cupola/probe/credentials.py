"""Recognizes files that hold keys or credentials, by their names and their first bytes."""

from __future__ import annotations

import os
import re
from pathlib import Path

from cupola.probe.programs import first_bytes

_BYTES_READ = 16384
_FOLDERS = frozenset([".ssh", ".aws", ".gnupg", ".kube", ".azure", ".secrets"])
_CERTAIN_NAME = re.compile(
    r"""(?xi)
      \.env (?: [._-] (?! (?:.*\.)? (?:example|sample|template|dist) $ ) .* | ~ )?   # .env.local
    | \.envrc | \.pypirc | [._]netrc | \.git-credentials | \.pgpass | \.htpasswd | \.s3cfg | \.boto
    | id_ (?:rsa|dsa|ecdsa|ed25519) (?:_sk)? | kaggle\.json | \.vault-token
    | \.? credentials (?: \.json )? | client_secret .* \.json
    """
)
_CERTAIN_PATHS = (".docker/config.json", ".config/gh/hosts.yml")
_BACKUP = re.compile(
    r"""(?xi)
      \. (.+) \.sw[nop]                                   # vim's
    | \# (.+) \#                                          # Emacs's
    | (.+) (?: ~ | \. (?: bak | backup | old | orig | save ) )
    """
)
_LIKELY_NAME = re.compile(
    r"""(?xi)
      .* \. (?: env | key | pem | p8 | p12 | pfx | ppk | jks | keystore | kdbx | tfstate | token )
    | \.npmrc | \.dockercfg | pip\.conf | kubeconfig | \.? token
    | \.? (?: .*[._-] )? (?: secrets? | credentials | service[_-]account )
      (?: \. (?: json | ya?ml | toml | ini | cfg | conf | txt ) )?  # db-secrets.yml
    """
)
_PRIVATE_KEY = re.compile(
    rb"""(?xm)
      ^ -----BEGIN [A-Z ]* PRIVATE\ KEY (?:\ BLOCK)? ----- \r?$   # a PEM, OpenSSH or PGP key
    | "private_key": \s* "-----BEGIN                              # a service account's JSON
    """
)
_PUBLIC_KEY = re.compile(rb"-----BEGIN [A-Z ]*(?:CERTIFICATE|PUBLIC KEY|PARAMETERS)-----")
_MAY_HOLD_A_KEY = ("", ".pem", ".key", ".crt", ".asc", ".json", ".txt", ".priv", ".bak", ".old")


def holds_credentials(path: Path) -> bool:
    if not os.path.isfile(path):
        return False
    if any(map(_CERTAIN_NAME.fullmatch, _names_of(path))) or any(map(path.match, _CERTAIN_PATHS)):
        return True
    # Code and documents may quote a key, so other files count only if they start with one.
    find = _PRIVATE_KEY.search if path.suffix.lower() in _MAY_HOLD_A_KEY else _PRIVATE_KEY.match
    return bool(find(first_bytes(path, _BYTES_READ)))


def may_hold_credentials(path: Path) -> bool:
    """Goes by names that are also given to test data, and to bundles of public certificates."""
    is_likely = any(map(_LIKELY_NAME.fullmatch, _names_of(path))) and os.path.isfile(path)
    return is_likely and not _PUBLIC_KEY.search(first_bytes(path, _BYTES_READ))


def is_credentials_name(name: str) -> bool:
    return bool(_CERTAIN_NAME.fullmatch(name) or _LIKELY_NAME.fullmatch(name))


def is_credentials_folder(name: str) -> bool:
    return name in _FOLDERS


def _names_of(path: Path) -> list[str]:
    """Returns its name and, if it is a backup, that of the original."""
    backup = _BACKUP.fullmatch(path.name)
    return [path.name, *filter(None, backup.groups() if backup else ())]
