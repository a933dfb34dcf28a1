"""Runs this environment's pip, so that the user's indexes and credentials apply.

pip runs under `driver/drive_pip.py`, which puts questions to a `Client` as it goes.
"""

from __future__ import annotations

import json
import os
import re
import secrets
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cupola.engine.console import Terminal
from cupola.model.errors import CupolaError
from cupola.model.redaction import redacted
from cupola.model.system import as_text
from cupola.process.watchdog import started

_DRIVER = Path(__file__).with_name("driver") / "drive_pip.py"
# With --no-clean, a failed build's log outlives pip.
_OPTIONS = ("--disable-pip-version-check", "--no-clean", "--no-color", "--progress-bar=off")
_PATH_OPTIONS = ("--index-url", "--extra-index-url", "--find-links", "--cert", "--client-cert")
_LIST_OPTIONS = ("--extra-index-url", "--find-links", "--trusted-host")
_LINES_SHOWN = 16
_LONGEST_LINE = 400
# git's own complaint comes before pip's.
_ERROR = re.compile(r"(?i)\s*(?:error|fatal)\b")
_GENERAL_ADVICE = re.compile(
    r"""(?x) \s* (?: $ | WARNING | DEPRECATION | To\ fix\ this | [12]\.\ (?:loosen|remove)
    | ERROR:\ ResolutionImpossible | note:\ This\ error\ originates
    | error:\ subprocess-exited | \S+\ (?:No\ available\ output|See\ above) )"""
)
_CHANGED_INTERNALS = re.compile(r"(?:Attribute|Type|Import|ModuleNotFound)Error: ")
_NEWEST_PIP_TRIED = "26.3"
ConfigSettings = Mapping[str, Sequence[str]]


class PipError(CupolaError):
    """pip could not read, resolve, fetch or install the requirements."""


class Stop(Exception):
    """A client needs nothing more of this run of pip."""


@dataclass(frozen=True)
class Listed:
    """A requirement of the command line or of a file."""

    requirement: Requirement
    origin: str
    """Its file and line, or nothing for the command line."""
    is_constraint: bool

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)

    @property
    def place(self) -> str:
        return re.sub(r"^-[rc] ", "", self.origin) or "the command line"


@dataclass(frozen=True)
class Changes:
    """What pip should do differently from what is listed."""

    replacements: Sequence[str | None]
    """For each listed requirement: another one, "" to drop it, or None to keep it."""
    constraints: Sequence[str] = ()
    from_source: Sequence[str] = ()
    """Projects to take as an sdist if they have one, even if they are installed."""
    reinstall: Sequence[str] = ()


@dataclass(frozen=True)
class Source:
    """A project that pip has found, unpacked or cloned, and that has to be built."""

    folder: Path
    url: str = ""
    name: str = ""
    """It is empty if the requirement was only a path or a URL."""
    version: str = ""
    """The version under which an index lists it, if it is from one."""
    extras: Sequence[str] = ()
    needed_by: str = ""
    """The project that depends on it, unless the user listed it."""
    editable: bool = False
    settings: ConfigSettings = field(default_factory=dict)

    def __str__(self) -> str:
        place = str(self.folder) if self.url == self.folder.as_uri() else self.url
        return f"{self.name} {self.version}".strip() or place


class Client:
    """Answers pip's questions, which come in this order. As it is, it suits a list of wheels."""

    def listed(self, requirements: Sequence[Listed], index_options: Sequence[str]) -> Changes:
        return Changes([None] * len(requirements))

    def metadata(self, source: Source) -> Path:
        """Returns a `.dist-info` folder, for a source that pip may or may not choose."""
        raise NotImplementedError

    def resolved(
        self, wheels: Mapping[str, Path], sources: Sequence[Path], kept: Sequence[str]
    ) -> None:
        """Is told what pip will install, and which installed projects it is content with."""

    def build(self, folder: Path) -> Path:
        """Returns a source's wheel. By now, what the source depends on is installed."""
        raise NotImplementedError

    def installed(self, wheels: Sequence[Path]) -> None:
        """Is told of the downloaded wheels together, and then of each built one."""


@dataclass(frozen=True)
class Pip:
    environ: Mapping[str, str]
    options: Sequence[str] = ()
    """These say where and how to download."""
    verbose: bool = False
    terminal: Terminal = field(default_factory=Terminal)

    def as_variables(self) -> dict[str, str]:
        """Returns an environment in which a build script's own pip has these options too."""
        environ = dict(self.environ)
        for option, _, value in (each.partition("=") for each in self.options):
            name = "PIP_" + option.removeprefix("--").replace("-", "_").upper()
            if option in _PATH_OPTIONS and os.path.exists(value):
                # The script runs in another folder, and pip splits a list at spaces.
                path = Path(value).absolute()
                value = path.as_uri() if option in _LIST_OPTIONS else str(path)
            if option in _LIST_OPTIONS:
                value = " ".join(dict.fromkeys([*environ.get(name, "").split(), value]))
            environ[name] = value or "1"
        return environ

    def install(self, arguments: Sequence[str], client: Client, work: Path) -> list[str]:
        """Returns pip's output. What pip unpacks or clones stays in `work`."""
        marker, output = secrets.token_hex(), []
        with started(
            [sys.executable, "-u", _DRIVER],
            env={**self.environ, "TMPDIR": str(work), "PYTHONIOENCODING": "utf-8:replace"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            assert process.stdout is not None
            # On the command line, other users could read the passwords of a requirements file.
            _send(process, [marker, [*_OPTIONS, *self.options, *arguments]])
            try:
                for line in map(as_text, process.stdout):
                    text, is_question, question = line.rstrip().partition(marker)
                    if is_question:
                        self.terminal.status("")
                        _send(process, _answer(client, *json.loads(question)))
                    else:
                        output.append(text)
                        (self.terminal.say if self.verbose else self.terminal.status)(text)
            except (Stop, CupolaError):
                # At the end of its input, pip stops and removes its downloads.
                process.communicate()
                raise
            process.wait()
        self.terminal.status("")
        if process.returncode:
            raise _failure(_complaint(output))
        return output

    def look(self, arguments: Sequence[str], client: Client, work: Path) -> None:
        """Runs pip for a client that raises `Stop` before anything is installed."""
        # pip would refuse to start in a Python that the system's packages manage.
        environ = {**self.environ, "PIP_BREAK_SYSTEM_PACKAGES": "1"}
        with suppress(Stop):
            replace(self, environ=environ).install(arguments, client, work)


def _send(process: subprocess.Popen[bytes], value: object) -> None:
    assert process.stdin is not None
    process.stdin.write(json.dumps(value, default=str).encode() + b"\n")
    process.stdin.flush()


def _answer(client: Client, question: str, fields: dict[str, Any]) -> object:
    match question:
        case "listed":
            listed = [
                Listed(_parsed(each["text"]), each["origin"], each["is_constraint"])
                for each in fields["requirements"]
            ]
            return asdict(client.listed(listed, fields["index_options"]))
        case "metadata":
            fields["folder"] = Path(fields["folder"])
            fields["settings"] = {
                name: [value] if isinstance(value, str) else value
                for name, value in fields["settings"].items()
            }
            return client.metadata(Source(**fields))
        case "resolved":
            wheels = {name: Path(path) for name, path in fields["wheels"].items()}
            client.resolved(wheels, list(map(Path, fields["sources"])), fields["kept"])
        case "build":
            return client.build(Path(fields["folder"]))
        case "installed":
            client.installed(list(map(Path, fields["wheels"])))
        case "prompt":
            return _prompt(fields["text"])
    return None


def _parsed(text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement:
        # Up to 24.0, pip takes versions that are no longer valid, as in `numpy>=1.17.*`.
        return Requirement(re.split(r"[^\w.-]", text)[0])


def _prompt(text: str) -> str:
    if not (sys.stdin and sys.stdin.isatty()):
        raise CupolaError(
            "pip has a question, but there is no terminal to ask it on",
            evidence=[text.strip()],
            fix="run this in a terminal, or give an index's credentials in its URL or in ~/.netrc",
        )
    return input(redacted(text))


def _failure(complaint: Sequence[str]) -> CupolaError:
    if complaint and _CHANGED_INTERNALS.match(complaint[0]):
        return CupolaError(
            f"Cupola does not work with pip {version('pip')}",
            evidence=complaint,
            fix=f'upgrade Cupola, or pip install "pip=={_NEWEST_PIP_TRIED}.*"',
        )
    fix = "fix what pip reports, and run this again"
    return PipError("pip install failed", evidence=complaint, fix=fix)


def _complaint(output: Sequence[str]) -> list[str]:
    """Picks pip's error out of its output."""
    if any(line.startswith("Traceback") for line in output):
        return [line for line in output if line[:1].strip()][-1:]
    errors = [n for n, line in enumerate(output) if _ERROR.match(line)]
    start = errors[0] if errors else max(len(output) - _LINES_SHOWN, 0)
    # When an index can't be reached, the error itself only says that no version was found.
    retries = [line for line in output if "WARNING: Retrying" in line]
    lines = [*retries[-1:], *(line for line in output[start:] if not _GENERAL_ADVICE.match(line))]
    cut = (redacted(line) for line in dict.fromkeys(lines))
    return [line[:_LONGEST_LINE] for line in cut][:_LINES_SHOWN]
