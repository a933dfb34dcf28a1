"""Finds the variables of templates whose initializers may run code when the program starts.

Removed code may be all that instantiates one, as in a class that registers itself. A declaration
counts as such a variable unless it is recognised as something else.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from cupola.lean.trimmer import grammar
from cupola.lean.trimmer.classify import ON_DEVICE, SURELY_A_PARAMETER, inline_variables
from cupola.lean.trimmer.members import Member, MemberRole, members_of
from cupola.lean.trimmer.operands import takes_no_arguments
from cupola.lean.trimmer.outline import ATTRIBUTE, NAME, PARENS, head_of, skeleton
from cupola.lean.trimmer.uses import template_header, template_parameters

_NO_CODE_RUNS = re.compile(r"\b(?:constexpr|constinit|using|concept|friend|operator)\b")
_RUNS_WHEN_EMITTED = re.compile(r"\b_*(?:constructor|destructor|section)_*\b")
_ACCESS = re.compile(r"^\w+ ?:(?!:) ?")
_CONSTRAINT = re.compile(
    r"""^requires \s? (?: \(\) | [\w:]+@?(?:::\w+)? )  # requires std::integral@ && ()
        (?: \s? (?:&&|\|\|) \s? (?: \(\) | [\w:]+@?(?:::\w+)? ) )* \s?""",
    re.VERBOSE,
)
# In `template <int N, bool = N < 3>`, a skeleton takes the wrong `<` for the opening one.
_ODD_TEMPLATE_HEADER = re.compile(r"^template ?<[^@]*@ ?")
# These are forms that the grammar lacks.
_NO_VARIABLE = re.compile(
    r"""enum\b.*
      | (?:struct|class|union) \s .* \{\} \s? ;
      | [^=]* \(\)                                  # A function: `char (&size(T (&)[N]))[N];`
        (?: \s | \b(?:const|noexcept)\b | (?<=\))\s?\[[^=]*\] | (?:->|requires\b)[^=]* )*
        (?: \{\} | =\s?delete )? \s? ;""",
    re.VERBOSE,
)
_SPECIFIERS = r"(?:\s|\b(?:static|inline|extern|const|volatile|thread_local|typename)\b)*"
_SCALAR = re.compile(
    rf"""{_SPECIFIERS}
        (?: (?: \s | \b(?:const|bool|char|short|int|long|float|double|signed|unsigned)\b )+
          | [\w:@\s]* (?: \* | \b(?:s?size|ptrdiff|u?int(?:\d+|ptr|max))_t | \bsize_type )
        ) {_SPECIFIERS}  # static const unsigned long""",
    re.VERBOSE,
)
_EMPTY_BY_DEFAULT = re.compile(
    rf"""{_SPECIFIERS}
        (?: std::(?:mutex|once_flag|string|vector@|map@|unordered_map@) | [\w:]*[Ll]ocale::id )
        {_SPECIFIERS}  # static std::vector@""",
    re.VERBOSE,
)
_ATOMIC = re.compile(rf"{_SPECIFIERS}std::atomic@{_SPECIFIERS}")
_NAMED_TYPE = re.compile(rf"{_SPECIFIERS}(?:\w+::)*(\w+) ?@?{_SPECIFIERS}")
_SIZE = re.compile(rf"\b(?:sizeof|alignof)\s*{PARENS.pattern}")
_CALL_OR_SUFFIX = re.compile(r'\(|\b\d[\w.]*_|""\s*_')
_LITERAL_WORDS = frozenset(["true", "false", "nullptr", "__null"])
_VALUE = re.compile(r'""|\d|&|[\w:]+@? ?(?:\(\)|\{\})$')
_TYPE_OR_VALUE = re.compile(r"(?:[\w@]*::)*(\w+)")
# `Tag() noexcept = default;` or `Tag() {}`
_DOES_NOTHING = re.compile(r"[\w\s]*\(\s*\)\s*(?:noexcept\s*)?(?:=\s*default\s*;|\{\s*\}\s*;?)")


class StaticInitializers:
    def __init__(self, declarations: Sequence[str]) -> None:
        """The declarations come from one file, so each may explain the names in the others."""
        self._declarations = declarations

    def variables_in(self, code: str) -> Iterator[str]:
        if "__attribute__" in code or "[[" in code:
            yield from _RUNS_WHEN_EMITTED.findall(grammar.attributes(code))[:1]
        candidates = list(inline_variables(code))
        if template_header(code).strip():
            candidates.append(code)
        for each in candidates:
            if name := self._name_if_it_runs_code(each, code):
                yield name

    def _name_if_it_runs_code(self, code: str, template: str) -> str:
        head = head_of(code)
        if not code.endswith(";") or ON_DEVICE.search(grammar.attributes(head)):
            return ""
        outer = grammar.without_templates(_ACCESS.sub("", skeleton(code)))
        outer = _CONSTRAINT.sub("", _ODD_TEMPLATE_HEADER.sub("", outer))
        if _NO_CODE_RUNS.search(outer.partition("=")[0]) or grammar.CLASS.fullmatch(outer):
            return ""
        if function := grammar.FUNCTION.fullmatch(outer):
            return function["name"] if self._may_be_variable(function, code) else ""
        declarator, _, value = outer.partition("=")
        variable = grammar.VARIABLE.fullmatch(f"{declarator.removesuffix(';')};")
        if variable is None or "," in value:
            return "" if _NO_VARIABLE.fullmatch(outer) else f"`{' '.join(head.split())[-60:]}`"
        return "" if self._is_inert(variable, code, template) else variable["name"]

    def _may_be_variable(self, function: re.Match[str], code: str) -> bool:
        """`template <class T> Registrar entry(name);` looks like a function's declaration."""
        if not function[0].endswith(("();", "() ;")) or function["trailing"]:
            return False
        # A member function can't be declared again outside its class.
        if function["qualifiers"] and template_header(code).strip():
            return True
        parameters = grammar.parameters(code)
        if function["type"].endswith("void ") or any(map(SURELY_A_PARAMETER.match, parameters)):
            return False
        has_value = any(map(_VALUE.match, parameters))
        return has_value or not any(self._is_type(each, code) for each in parameters)

    def _is_type(self, parameter: str, code: str) -> bool:
        """A lone name, as in `(Tag)` or `(T::value)`, needs to be seen as a type elsewhere."""
        named = _TYPE_OR_VALUE.fullmatch(parameter)
        if named is None or named[1] in template_parameters(code):
            return True
        as_type = re.compile(  # `struct Tag`, or `Tag& tag)`
            rf"\b(?:struct|class|enum|using)\s+{named[1]}\b|\b{named[1]}(?:\s*[&*]+\s*|\s+)\w+\s*[,)]"
        )
        return any(map(as_type.search, self._declarations))

    def _is_inert(self, variable: re.Match[str], code: str, template: str) -> bool:
        kind, name = variable.group("type", "name")
        after_name = re.split(rf"\b{name}\b", ATTRIBUTE.sub(" ", code), maxsplit=1)[-1]
        initializer = "".join(re.split(r"[={]", after_name, maxsplit=1)[1:])
        if not initializer and ("extern" in kind or self._is_set_in_its_class(variable)):
            return True
        if not initializer.strip("{}; \n"):
            named = _NAMED_TYPE.fullmatch(kind)
            if _EMPTY_BY_DEFAULT.fullmatch(kind) or (named and self._is_tag(named[1])):
                return True
        value = _SIZE.sub("", initializer)
        constants = set(NAME.findall(template_header(template)))
        constants.difference_update(template_parameters(template))
        return (
            bool(_SCALAR.fullmatch(kind) or _ATOMIC.fullmatch(kind))
            and not _CALL_OR_SUFFIX.search(value)
            and set(NAME.findall(value)) <= constants | _LITERAL_WORDS
        )

    def _is_set_in_its_class(self, variable: re.Match[str]) -> bool:
        """Only a constant can have its value in the class and its definition outside."""
        owners = NAME.findall(variable["qualifiers"])
        fields = [
            member
            for code in (self._classes(owners[-1]) if owners else ())
            for member in members_of(code, owners[-1])
            if variable["name"] in member.declared
        ]
        return bool(fields) and all(
            each.role is MemberRole.FIELD and "=" in skeleton(each.code) for each in fields
        )

    def _is_tag(self, name: str) -> bool:
        """Tells whether it is a class without data or bases, whose lifetime runs no code."""
        classes = self._classes(name)
        return bool(classes) and all(
            ":" not in skeleton(head_of(code)) and all(map(_adds_no_code, members_of(code, name)))
            for code in classes
        )

    def _classes(self, name: str) -> list[str]:
        return [
            code
            for code in self._declarations
            if name in code
            and (match := grammar.CLASS.fullmatch(grammar.bare_skeleton(code)))
            and match["name"] == name
            and "{" in code
        ]


def _adds_no_code(member: Member) -> bool:
    outer = skeleton(member.code)
    if member.role is MemberRole.CONSTRUCTOR:
        return bool(_DOES_NOTHING.fullmatch(member.code)) or not takes_no_arguments(member.code)
    if member.role in (MemberRole.FIELD, MemberRole.OTHER):
        return outer.startswith("static ")
    return not re.search(r"(?<!operator )~", outer)
