"""Takes passwords and tokens out of text that is shown, logged or stored."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

MASK = "****"
_SHORTEST_SECRET = 6
"""A shorter value is masked only beside its name, since it may occur anywhere by chance."""

# GITHUB_TOKEN, db-password, AWS_SECRET_ACCESS_KEY and apiKey, but not MAX_TOKENS or KEY_SIZE.
_SECRET_NAME = r"""(?xi)
    token(?![a-z]) | secret | passw(?:or)?d | passphrase | credential | authorization
  | (?: (?:^|[_.-]) (?:key|pass|auth|pat) | [_.-]pwd | (?:api|access|private|licen[cs]e)key )
    (?:_id)? [_\d]* $
"""
# Each has a group `secret`, and masks nothing else.
_PATTERNS = (
    # https://me:hunter2@host, also with an unescaped / or @ in the password
    r"""(?x) :// [^\s/:]* : (?! \d+ / | \\ ) (?P<secret> [^\s@]* (?: @ [^\s/@]* )* ) @""",
    # https://TOKEN@host and https://TOKEN:x-oauth-basic@host, but not ssh://git@host
    r"""(?x) (?<!ssh) :// (?P<secret> [^\s/:@]+ (?= :?@ ) | [^\s/:@]{20,} (?= :[^\s/]*@ ) )""",
    r"""(?x) \b (?:Bearer|Authorization:\ *(?:Basic|token)) \ + (?P<secret> [\w.~+/=-]{6,} )""",
    # The prefixes that GitHub, GitLab, Hugging Face, PyPI, AWS and others give their tokens.
    r"""(?x) (?<![\w/-]) (?P<secret>
        (?: gh[opsur]_ | github_pat_ | glpat- | pypi-Ag | sk- | xox[abp]- ) [\w-]{20,}
      | hf_ [A-Za-z0-9]{30,} | A[KS]IA [A-Z0-9]{16} )""",
    # A macro whose value is a long run of letters and digits: -DLICENCE=9f8e7d6c5b4a39281706
    r"""(?x) (?<!\w) [-/]D\ ?\w+ = [\\"']*
        (?P<secret> (?= [A-Za-z+]* \d ) (?= \d* [A-Za-z] ) [A-Za-z0-9+]{20,} =* ) (?![\w/.])""",
)
# -DAPI_KEY=x, --password=x, --password x, HF_TOKEN=x and options.token=x
_ASSIGNMENT = r"""(?x)
    (?<!\w)
    (?: (?: [-/]D\ ? | -- | (?:-C)?options\. | (?= [A-Z][A-Z\d_]* = ) ) (?P<name> [\w.-]{1,99} ) =
      | -- (?P<option> (?:[\w-]{1,99}-)? (?:token|password|secret|api-key) ) \ (?!-) )
"""
_VALUE = r"""(?x) \\?"[^"\n]*" | '[^'\n]*' | [^\s"']+ """
_QUERY = r"""(?x) (?: https?:// | url:\ / ) [^\s?]* \? (?P<query> [^\s#"']+ )"""


def redacted(text: str, environ: Mapping[str, str] = os.environ) -> str:
    """Masks what looks like a secret, and the secrets of `environ` wherever they occur."""
    parts, done = [], 0
    for start, end in sorted(_secret_spans(text)):
        if start >= done:
            parts += [text[done:start], MASK]
        done = max(done, end)
    text = "".join([*parts, text[done:]])
    for secret in _secrets_of(tuple(environ.items())):
        text = text.replace(secret, MASK)
    return text


def holds_secret(words: Iterable[str]) -> bool:
    text = "\n".join(words)
    return redacted(text) != text


def is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)
    return bool(re.search(_SECRET_NAME, words))


def _secret_spans(text: str) -> Iterator[tuple[int, int]]:
    for pattern in _PATTERNS:
        yield from (each.span("secret") for each in re.finditer(pattern, text) if each["secret"])
    for url in re.finditer(_QUERY, text):
        values = re.compile(r"=([^&]+)").finditer(text, *url.span("query"))
        yield from (each.span(1) for each in values)
    for assigned in re.finditer(_ASSIGNMENT, text):
        if is_secret_name(assigned["name"] or assigned["option"]):
            value = re.compile(_VALUE).match(text, assigned.end())
            # -DUSE_AUTH=1 is a switch.
            if value and not re.fullmatch(r"(?i)\d{1,3}|on|off|true|false", value[0]):
                yield value.span()


@lru_cache(maxsize=4)
def _secrets_of(variables: tuple[tuple[str, str], ...]) -> list[str]:
    """Returns the longest first, since one may hold another."""
    found = set()
    for name, value in variables:
        if is_secret_name(name) and not os.path.exists(value):
            found.add(value.strip())
        elif name.endswith("FLAGS") or "@" in value:
            found.update(value[start:end].strip("\\\"'") for start, end in _secret_spans(value))
    return sorted((each for each in found if len(each) >= _SHORTEST_SECRET), key=len, reverse=True)
