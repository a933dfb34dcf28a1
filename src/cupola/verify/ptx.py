"""Reads a PTX module into a graph."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cupola.verify.graph import Atom, AtomRole, ObjectGraph, Reference
from cupola.verify.normalize import Normalizer, is_nameless, is_static

# `// a comment` or `.loc 1 12 3`
_NOISE = re.compile(r"//[^\n]*|/\*.*?\*/|^[ \t]*\.(?:file|loc)\b[^\n]*", re.MULTILINE | re.DOTALL)
_HEADER = re.compile(r"^[ \t]*\.(?:version|target|address_size)\b[^\n]*", re.MULTILINE)
_DEBUG_LABEL = re.compile(r"^\$?L__(?:tmp|func_begin|func_end)\d+:", re.MULTILINE)
_NAME = r"[A-Za-z_$][\w$]*"
_IDENTIFIER = re.compile(rf"(?<![\w$.%]){_NAME}")
_FUNCTION = re.compile(
    rf"""[^{{]*? \.(entry|func)\b \s* (?:\.attribute\(.*?\)\s*)?  # .visible .func
        (?:\([^)]*\)\s*)? ({_NAME})                               # (.param .b32 result) _Z1fv""",
    re.VERBOSE,
)
# `.global .align 4 .u32 counter;`
_VARIABLE = re.compile(rf"[^={{]*?\.(?:global|const|shared|local)\b[^=]*?\s({_NAME})\s*[\[=;]")
# `.global .b8 $str[3] = {104, 105};`
_BYTES = re.compile(r"(.*\.[bsu]8 \S+)\[(\d+)\] = \{([\d, ]*)\};")
_NUMBERED = re.compile(
    r"""\$?L__BB\d+_\d+ | \$L_brx_\d+ | __local_depot\d+ | prototype_\d+  # $L__BB0_2
      | .*__cuda_local_var_.*""",
    re.VERBOSE,
)


def read_ptx(content: bytes, normalizer: Normalizer) -> ObjectGraph:
    text = _NOISE.sub("", content.rstrip(b"\0").decode("latin-1"))
    module = [" ".join(line.split()) for line in _HEADER.findall(text)]
    graph = ObjectGraph()
    atoms: dict[str, Atom] = {}
    statements: dict[str, str] = {}
    for statement in _statements(_DEBUG_LABEL.sub("", _HEADER.sub("", text))):
        if statement.startswith(".section"):
            continue
        if match := _FUNCTION.match(statement):
            name, role = match[2], AtomRole.CODE if statement.endswith("}") else AtomRole.EXTERNAL
            if role is AtomRole.EXTERNAL and name in atoms:
                continue
        elif match := _VARIABLE.match(statement):
            name, role = match[1], AtomRole.DATA
        else:
            module.append(normalizer.text(statement))
            continue
        statements[name] = statement
        if role is AtomRole.DATA and is_nameless(name):
            atoms[name] = Atom("a string or constant", role)
        else:
            atoms[name] = Atom(name, role, names=frozenset([normalizer.name(name)]))

    for name, atom in atoms.items():
        statement = statements[name]
        _fill(atom, statement, atoms, normalizer)
        if atom.names and atom.role is not AtomRole.EXTERNAL:
            graph.atoms.append(atom)
            exported = statement.startswith(".visible") and not is_static(name)
            is_root = exported or ".entry " in statement.partition("(")[0]
            (graph.required if is_root else graph.optional).append(atom)

    directives = Atom("PTX directives", AtomRole.DATA, "\n".join(module).encode(), frozenset([""]))
    graph.atoms.append(directives)
    graph.required.append(directives)
    return graph


def _statements(text: str) -> Iterator[str]:
    """Yields the top-level declarations and definitions, with their white space made uniform."""
    start = depth = 0
    for match in re.finditer(r'"[^"\n]*"|[{}]|;', text):
        token = match[0]
        depth += {"{": 1, "}": -1}.get(token, 0)
        if depth or token not in ("}", ";"):
            continue
        statement = " ".join(text[start : match.end()].split())
        # An initializer's brace is followed by a semicolon; a function's is not.
        if token == ";" or "=" not in statement.partition("{")[0]:
            start = match.end()
            yield statement
    if text[start:].strip():
        raise ValueError("its PTX ends in the middle of a statement")


def _fill(atom: Atom, statement: str, atoms: dict[str, Atom], normalizer: Normalizer) -> None:
    content = b""
    if atom.role is AtomRole.DATA and (match := _BYTES.fullmatch(statement)):
        # Strings are spelled as numbers, without their trailing zeros.
        values = bytes(int(value) for value in match[3].split(","))
        content = normalizer.data(values)
        statement = f"{match[1]} and {int(match[2]) - len(values)} zeros"
    numbers: dict[str, int] = {}

    def rename(found: re.Match[str]) -> str:
        name = found[0]
        if name in atoms:
            atom.references.append(Reference(0, 0, 0, atoms[name]))
            return "&"
        if _NUMBERED.fullmatch(name):
            return f"#{numbers.setdefault(name, len(numbers))}"
        return name

    atom.body = normalizer.text(_IDENTIFIER.sub(rename, statement)).encode("latin-1") + content
