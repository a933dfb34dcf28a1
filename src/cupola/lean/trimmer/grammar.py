"""Patterns for the forms of declaration that the analysis understands, mostly over skeletons."""

from __future__ import annotations

import re
from functools import cache

from cupola.lean.trimmer.outline import ATTRIBUTE, NAME, PARENS, body_start, skeleton

_TEMPLATES = re.compile(r"(?:template ?@ ?)+")
_QUALIFIERS = r"(?P<qualifiers>(?:\b\w+ ?@? ?:: ?(?:template )?){0,16})"
_TYPE = r"(?P<type>[\w\s:@*&]*?)"
CLASS = re.compile(
    rf"(?:struct|class|union) (?::: ?)?{_QUALIFIERS}(?P<name>\w+) ?(?P<arguments>@)? ?(?:final ?)?"
    r"(?::[^:][^{=]*)?(?:\{\} ?)?;"
)
ENUM = re.compile(r"enum (?P<scoped>class |struct )?(?P<name>\w+) ?(?::[^{]*)?(?:\{\} ?)?;")
ALIAS = re.compile(r"(?:using|concept) (\w+) ?=[^;]*;|typedef [^,(){}\[]*\b(\w+) ?;")
USING = re.compile(r"using (?!namespace|enum)[\w: ]*:: ?(\w+) ?;")
FUNCTION = re.compile(
    rf"{_TYPE}{_QUALIFIERS}(?<!\w)(?P<name>~ ?\w+|operator\b[\w\s:@*&]*|\w+) ?@? ?\(\)"
    r"(?: ?(?:const|volatile|noexcept|override|final|&))* ?"
    r"(?P<trailing>(?:->|requires\b)[^{};=]*?)?"
    r"(?P<body>;|= ?(?:default|delete|0) ?;|(?::[^;]*)?\{\} ?;?)"
)
VARIABLE = re.compile(
    rf"{_TYPE}{_QUALIFIERS}\b(?P<name>\w+) ?(?P<arguments>@)? ?(?:\[[^\],]*\] ?)*"
    r"(?P<value>=[^,;]*|\{\} ?)?;"
)

# Nine in ten of torch's declarations are generated, in these forms. They match the code itself.
_EXPORT = r'(?:__attribute__\(\(__visibility__\(""\s*\)\)\) )?'
_RESULT = (
    r"(?!operator|friend|virtual|static|typedef|using|explicit)[\w:]+(?:<[\w:,&<> ]*>)? (?:& )?"
)
PLAIN_METHOD = re.compile(rf"\s*{_RESULT}(?!operator)(\w+)\([^()]*\) const;")
PLAIN_STRUCT = re.compile(rf"struct {_EXPORT}(\w+) \{{[^{{}}]*\}};")
PLAIN_FUNCTION = re.compile(
    rf"inline {_RESULT}(Tensor::)?(?!operator)(\w+)\([^()]*\) (?:const )?\{{[^{{}}]*\}}"
    rf"|{_EXPORT}{_RESULT}(?!operator)(\w+)\(const [\w:]+ &[^()]*\);"
)
# So are the compiler's thousands of vector functions, of which torch includes all for one.
INTRINSIC = re.compile(
    r"extern __inline [\w ]+\s__attribute__ ?\(\(__gnu_inline__, __always_inline__, "
    r"__artificial__\)\)\s+(_\w+) ?\([^()]*\)\s*\{[^{}<\[]*\}"
)

_EMITTING = re.compile(
    r"\b_*(?:constructor|destructor|used|retain|section|alias|ifunc|weak|init_priority"
    r"|externally_visible)_*\b"
)
_BEFORE_PARAMETERS = re.compile(
    r"(?:\boperator\s*(?:\(\s*\))?[^()]*|\b(?!decltype\b|explicit\b|requires\b)\w+\s*(?:<[^()]*>\s*)?)"
    r"(?=\()"
)


def without_templates(outer: str) -> str:
    outer = outer.removeprefix('extern "" ') if outer.startswith('extern "" inline ') else outer
    templates = _TEMPLATES.match(outer)
    return outer[templates.end() :] if templates else outer


def function_name(function: re.Match[str]) -> str:
    """The first word of the name in a match of `FUNCTION`: `operator` stands for all operators."""
    return str(NAME.findall(function["name"])[0])


def attributes(code: str) -> str:
    return " ".join(ATTRIBUTE.findall(code)) if "__" in code or "[[" in code else ""


def is_emitted(code: str) -> bool:
    """Whether an attribute makes it reach the object file though nothing uses it."""
    return bool(_EMITTING.search(attributes(code)))


@cache
def parameter_text(function: str) -> str | None:
    """What stands between a function's parentheses, if they can be told from any others."""
    head = ATTRIBUTE.sub(" ", function[: body_start(function)])
    position = 0
    while name := _BEFORE_PARAMETERS.search(head, position):
        parens = PARENS.match(head, name.end())
        if parens is None:
            break
        if "<" not in skeleton(head[: name.end()]):
            return parens[0][1:-1]
        position = parens.end()
    return None


@cache
def parameters(function: str) -> tuple[str, ...]:
    return split(parameter_text(function))


def is_class(code: str) -> bool:
    return bool(CLASS.fullmatch(without_templates(skeleton(code))))


def split(arguments: str | None) -> tuple[str, ...]:
    """The skeleton of each item in a list; one that matches nothing if they can't be told apart."""
    outer = "<" if arguments is None else skeleton(arguments)
    if "<" in outer or ">" in outer:
        return ("?",)
    return tuple(part.strip() for part in outer.split(","))
