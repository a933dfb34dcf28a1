"""Defines the forms of declaration that the analysis understands.

Most patterns match the result of `outline.skeleton`, in which `@` stands for `<...>`.
"""

from __future__ import annotations

import re
from functools import cache

from cupola.lean.trimmer.outline import ATTRIBUTE, NAME, PARENS, head_of, skeleton

SINGLE_COLON = re.compile(r"(?<!:):(?!:)")
_TEMPLATES = re.compile(r"(?:template ?@ ?)+")
_QUALIFIERS = r"(?P<qualifiers>(?:\b\w+[ ]?@?[ ]?::[ ]?(?:template[ ])?){0,16})"  # a::B@::
_TYPE = r"(?P<type>[\w\s:@*&]*?)"
CLASS = re.compile(
    rf"""(?:struct|class|union)[ ] (?:::[ ]?)? {_QUALIFIERS}      # struct a::
        (?P<name>\w+)[ ]? (?P<arguments>@)?[ ]? (?:final[ ]?)?   # Name@ final
        (?::[^:][^{{=]*)? (?:\{{\}}[ ]?)? ;                      # : Base {{}};""",
    re.VERBOSE,
)
# `enum class Color : int {};`
ENUM = re.compile(r"enum (?P<scoped>class |struct )?(?P<name>\w+) ?(?::[^{]*)?(?:\{\} ?)?;")
# `using Name = T;` or `typedef T Name;`
ALIAS = re.compile(r"(?:using|concept) (\w+) ?=[^;]*;|typedef [^,(){}\[]*\b(\w+) ?;")
USING = re.compile(r"using (?!namespace|enum)[\w: ]*:: ?(\w+) ?;")
FUNCTION = re.compile(
    rf"""{_TYPE} {_QUALIFIERS} (?<!\w)                                   # inline auto Tensor::
        (?P<name> ~[ ]?\w+ | operator\b[\w\s:@*&]* | \w+ )[ ]? @?[ ]? \(\)  # size()
        (?: [ ]? (?:const|volatile|noexcept|override|final|&) )*[ ]?     # const
        (?P<trailing> (?:->|requires\b) [^{{}};=]*? )?                   # -> int
        (?P<body> ; | =[ ]?(?:default|delete|0)[ ]?; | (?::[^;]*)? \{{\}}[ ]?;? )""",
    re.VERBOSE,
)
VARIABLE = re.compile(
    rf"""{_TYPE} {_QUALIFIERS} \b(?P<name>\w+)[ ]? (?P<arguments>@)?[ ]?  # const int a::sizes@
        (?:\[[^\],]*\][ ]?)* (?P<value> =[^,;]* | \{{\}}[ ]? )? ;         # [2] = {{}};""",
    re.VERBOSE,
)

# Nine in ten of torch's declarations are generated, in these forms. They match the code itself.
_EXPORT = r'(?:__attribute__\(\(__visibility__\(""\s*\)\)\)[ ])?'
_RESULT = r"""(?!operator|friend|virtual|static|typedef|using|explicit)
    [\w:]+ (?:<[\w:,&<> ]*>)?[ ] (?:&[ ])?  # std::tuple<at::Tensor &,int> &
"""
# `at::Tensor abs() const;`
PLAIN_METHOD = re.compile(rf"\s* {_RESULT} (?!operator)(\w+) \([^()]*\)[ ]const;", re.VERBOSE)
# `struct abs { static int call(int); };`
PLAIN_STRUCT = re.compile(rf"struct {_EXPORT}(\w+) \{{[^{{}}]*\}};")
PLAIN_FUNCTION = re.compile(
    rf"""inline[ ] {_RESULT} (Tensor::)? (?!operator)(\w+)  # inline at::Tensor Tensor::abs
        \([^()]*\)[ ] (?:const[ ])? \{{[^{{}}]*\}}          # () const {{ return f(*this); }}
      | {_EXPORT} {_RESULT} (?!operator)(\w+)               # at::Tensor abs
        \(const[ ][\w:]+[ ]&[^()]*\);                       # (const at::Tensor & self);""",
    re.VERBOSE,
)
# So are the compiler's thousands of vector functions, of which torch includes all for one.
INTRINSIC = re.compile(
    r"""extern[ ]__inline[ ] [\w ]+ \s                    # extern __inline __m128
        __attribute__[ ]?\(\(__gnu_inline__,[ ]__always_inline__,[ ]__artificial__\)\) \s+
        (_\w+)[ ]? \([^()]*\) \s* \{[^{}<\[]*\}           # _mm_not (__m128 a) { return ~a; }""",
    re.VERBOSE,
)

_EMITTING = re.compile(
    r"""\b_* (?: constructor | destructor | used | retain | section | alias | ifunc | weak
        | init_priority | externally_visible ) _*\b  # __used__""",
    re.VERBOSE,
)
_BEFORE_PARAMETERS = re.compile(
    r"""(?: \boperator \s* (?:\(\s*\))? [^()]*                               # operator()
          | \b(?!decltype\b|explicit\b|requires\b) \w+ \s* (?:<[^()]*>\s*)?  # get<int>
        ) (?=\()""",
    re.VERBOSE,
)


def without_templates(outer: str) -> str:
    outer = outer.removeprefix('extern "" ') if outer.startswith('extern "" inline ') else outer
    templates = _TEMPLATES.match(outer)
    return outer[templates.end() :] if templates else outer


def bare_skeleton(code: str) -> str:
    return without_templates(skeleton(code))


def function_name(function: re.Match[str]) -> str:
    """Returns the name in a match of `FUNCTION`, or just `operator` for any operator."""
    return str(NAME.findall(function["name"])[0])


def attributes(code: str) -> str:
    return " ".join(ATTRIBUTE.findall(code)) if "__" in code or "[[" in code else ""


def is_emitted(code: str) -> bool:
    """Tells whether an attribute puts it in the object file even if nothing uses it."""
    return bool(_EMITTING.search(attributes(code)))


@cache
def parameter_text(function: str) -> str | None:
    """Returns the text between a function's parentheses, or None if they are ambiguous."""
    head = ATTRIBUTE.sub(" ", head_of(function))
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


def split(arguments: str | None) -> tuple[str, ...]:
    """Returns the skeleton of each item in a list, or a single `?` if the list is ambiguous."""
    outer = "<" if arguments is None else skeleton(arguments)
    if "<" in outer or ">" in outer:
        return ("?",)
    return tuple(part.strip() for part in outer.split(","))
