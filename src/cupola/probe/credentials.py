"""Recognizes files that hold keys or credentials, by their names and their first bytes."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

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
    if _CERTAIN_NAME.fullmatch(path.name):
        return True
    return path.suffix.lower() in _MAY_HOLD_A_KEY and bool(_PRIVATE_KEY.search(_start_of(path)))


def may_hold_credentials(path: Path) -> bool:
    """Such a name is also given to test data, and to bundles of public certificates."""
    is_likely = bool(_LIKELY_NAME.fullmatch(path.name)) and os.path.isfile(path)
    return is_likely and not _PUBLIC_KEY.search(_start_of(path))


def is_credentials_name(name: str) -> bool:
    return bool(_CERTAIN_NAME.fullmatch(name) or _LIKELY_NAME.fullmatch(name))


def is_credentials_folder(name: str) -> bool:
    return name in _FOLDERS


def _start_of(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(_BYTES_READ)
    return b""
