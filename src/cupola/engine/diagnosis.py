"""Picks out of a compiler's output the lines that a person needs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from cupola.model.errors import CupolaError
from cupola.model.project import Kind
from cupola.model.report import size
from cupola.model.steps import Action, Step
from cupola.probe.packages import python_includes
from cupola.process.processes import Outcome

_COLOR = re.compile(r"\x1b\[[\d;]*[mK]")
_SEVERITY = re.compile(
    r"(?:^|[:;] |^(?:nvcc|ptxas|nvlink|fatbinary|cicc) )"
    r"(?:(?:fatal|catastrophic|internal compiler) )?"
    r"(error|Error|fatal|warning|note|remark)(?: #[\w-]+)? *:"
)
# In any language, MSVC's messages have a code, whose first digit tells an error from a warning.
_MSVC_CODE = re.compile(r"\b(?:C[1237]|LNK[12]|D8)\d{3} ?:|\b((?:C[456]|LNK4|D9)\d{3}) ?:")
_LINKER_ERROR = re.compile(
    r"undefined reference|multiple definition|cannot find|ld[.\w]*: (?!warning)(?!.*:$)"
)
_QUOTED_SOURCE = re.compile(r" *\d* \||  ")
_ORIGIN = re.compile(r"required from here|In file included from|requested here")
_ERRORS = ("error", "Error", "fatal")
_LONGEST_LINE = 400
_MOST_WARNINGS = 5
_DOING = {Action.COMPILE: "compiling", Action.ARCHIVE: "archiving", Action.COMMAND: "the command"}


def failure(step: Step, outcome: Outcome, log: Path) -> CupolaError:
    doing = _DOING.get(step.action, "linking")
    lines = _COLOR.sub("", outcome.output).splitlines()
    shown = (
        _first_error(lines) or lines[-5:] or [f"{step.argv[0]} ended with status {outcome.status}"]
    )
    if outcome.out_of_memory and step.action is not Action.COMMAND:
        return CupolaError(
            f"{doing} {step.label} ran out of memory, even with nothing else running",
            evidence=[*map(_shortened, shown), f"it had reached {size(outcome.memory)}"],
            fix="give the machine or the container more memory, or split the file",
        )
    return CupolaError(
        f"{doing} {step.label} failed",
        evidence=map(_shortened, shown),
        log=log,
        fix=_fix(step, shown),
    )


def not_written(step: Step, product: Path) -> CupolaError:
    if step.action is Action.LINK:
        return CupolaError(
            f"{step.label} exports nothing, so nothing can be linked against it",
            fix="mark its functions with __declspec(dllexport), or remove its `visibility`",
        )
    return CupolaError(
        f"the command {step.label} did not write {product.relative_to(step.output)}",
        evidence=[f"looked for {product}"],
        fix="have it write into the folder {output}, or correct its `outputs`",
    )


def undefined(step: Step, names: Sequence[str]) -> CupolaError:
    more = [f"and {len(names) - 10} more"] * (len(names) > 10)
    loaded = "imported" if step.makes is Kind.EXTENSION else "loaded"
    return CupolaError(
        f"{step.label} could not be {loaded}, because nothing defines what it calls",
        evidence=[*(f"undefined: {_shortened(name)}" for name in names[:10]), *more],
        fix="add the missing source or library, or match the declaration to its definition "
        '(a function of a .c file needs extern "C"); if the program supplies it at run time, '
        "link with -Wl,--unresolved-symbols=ignore-all",
    )


def no_entry(step: Step, symbol: str) -> CupolaError:
    name = symbol.removeprefix("PyInit_")
    return CupolaError(
        f"{step.label} could not be imported, because it does not define {symbol}",
        fix=f"name the module {name} in its source, as in PYBIND11_MODULE({name}, m); "
        'if it has no Python API, give it kind = "plugin"',
    )


def own_warnings(output: str, root: Path) -> list[str]:
    """The first few warnings about the project's own files."""
    found = dict.fromkeys(
        _shortened(line)
        for line, severity in _severities(_COLOR.sub("", output).splitlines())
        if severity == "warning" and line.startswith(str(root)) >= os.path.isabs(line)
        if "site-packages" not in line.partition(" ")[0]
    )
    more = [f"and {len(found) - _MOST_WARNINGS} more warnings"] * (len(found) > _MOST_WARNINGS)
    return [*list(found)[:_MOST_WARNINGS], *more]


def first_error_line(output: str) -> str:
    lines = _COLOR.sub("", output).splitlines()
    errors = (line for line, severity in _severities(lines) if severity in _ERRORS)
    return _shortened(next(errors, lines[-1] if lines else "no output"))


def _severities(lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each line with its severity. Quoted source and a message's own text don't count."""
    for line in lines:
        is_quoted = _QUOTED_SOURCE.match(line)
        if not is_quoted and (match := _SEVERITY.search(line)):
            yield line, match[1]
        elif not is_quoted and (match := _MSVC_CODE.search(line)):
            yield line, "warning" if match[1] else "error"
        else:
            yield line, "error" if not line.startswith(" ") and _LINKER_ERROR.search(line) else ""


def _first_error(lines: Sequence[str]) -> list[str]:
    origin: list[str] = []
    severities = list(_severities(lines))
    for index, (line, severity) in enumerate(severities):
        if severity in _ERRORS:
            quoted = []
            for following, its_severity in severities[index + 1 : index + 3]:
                if its_severity or "generated." in following or "terminated." in following:
                    break
                quoted.append(following)
            return [*origin, line, *filter(str.strip, quoted)]
        if severity:
            origin = []
        elif _ORIGIN.search(line):
            origin = [line]
    return []


def _fix(step: Step, shown: Sequence[str]) -> str:
    text = "\n".join(shown)
    if re.search(r"Python\.h.*(?:No such file|not found)", text):
        unused = set(python_includes()).difference(step.search)
        if any((each / "Python.h").is_file() for each in unused):
            return 'add "python-headers" to the target\'s `uses`'
        return "install Python's headers (apt install python3-dev, or dnf install python3-devel)"
    if re.search(r"\bcuda(?:_runtime(?:_api)?)?\.h.*(?:No such file|not found)", text):
        return 'add "cuda.cudart" to the target\'s `uses`; in a setup.py, use CUDAExtension'
    if re.search(r"unsupported (?:GNU|clang) version", text):
        return "install an older compiler, and set CUDAHOSTCXX to it"
    if "No space left" in text:
        return "free some disk space, or set TMPDIR to a larger disk"
    return ""


def _shortened(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + " ..."
