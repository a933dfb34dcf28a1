"""Lists the repairs for what newer compilers, standards and C libraries refuse."""

from __future__ import annotations

from collections.abc import Iterator

from cupola.compat.repair import Repair
from cupola.compat.repairs.patterns import ARGUMENTS, QUOTE, any_of, undeclared

# Old projects define these themselves, and now a library does too.
_TAKEN_NAMES = {
    "C++17": "byte clamp gcd lcm",
    "C++20": "barrier identity lerp midpoint numbers popcount span",
    "glibc": "fadd fdiv fmul fsub gettid iszero",
    "CUDA": "__hmax __hmax2 __hmin __hmin2 h2tanh htanh make_bfloat162 make_half2",
}
_CLASH = r"""ambigu | more\ than\ one | already | redefinition | conflict | redeclared
    | static\ declaration | cannot\ overload"""
# Each is a warning that compilers or libraries added after such projects were written.
_NEW_WARNINGS = """array-compare cast-function-type class-memaccess dangling-pointer
    dangling-reference deprecated deprecated-copy deprecated-declarations
    deprecated-enum-enum-conversion deprecated-enum-float-conversion deprecated-volatile
    misleading-indentation pessimizing-move range-loop-construct redundant-move register
    stringop-overread stringop-truncation template-id-cdtor unqualified-std-cast-call
    unused-but-set-variable use-after-free vla-cxx-extension volatile"""
# These were warnings, or nothing, before gcc 14 and 15, and clang 16 and 19.
_NEW_ERRORS = """implicit-int int-conversion incompatible-pointer-types return-mismatch
    incompatible-function-pointer-types declaration-missing-parameter-type register
    template-body enum-constexpr-conversion missing-template-arg-list-after-template-kw"""
_SPECIFIER = r"(?: explicit | inline | virtual | constexpr | __[a-z]\w*__ | [A-Z_][A-Z\d_]* )"
_LEFT_THE_STANDARD = "auto_ptr random_shuffle (?:unary|binary)_function bind(?:1st|2nd) ptr_fun"
_KEEPING_WHAT_LEFT = """\
#define _HAS_AUTO_PTR_ETC 1
#define _LIBCPP_ENABLE_CXX17_REMOVED_AUTO_PTR
#define _LIBCPP_ENABLE_CXX17_REMOVED_BINDERS
#define _LIBCPP_ENABLE_CXX17_REMOVED_RANDOM_SHUFFLE
#define _LIBCPP_ENABLE_CXX17_REMOVED_UNARY_BINARY_FUNCTION"""


def _renamings() -> Iterator[Repair]:
    for owner, names in _TAKEN_NAMES.items():
        for name in names.split():
            yield Repair(
                f"the project's own {name} is renamed, since {owner} now has one too",
                symptom=rf"""^ (?= .* (?: {_CLASH} ) )
                    .* {QUOTE} (?: [\w\ *&]+ \  )? {name} (?: \( | {QUOTE} )""",
                usage=rf"""(?<! std:: ) (?<! \bat:: ) (?<! torch:: ) (?<! thrust:: ) (?<! -> )
                    (?<! [.] ) (?<! include\ < ) \b {name} \b""",
                certain=False,
                rewrite=f"own_{name}",
            )


def _as_warnings() -> Iterator[Repair]:
    for name in _NEW_WARNINGS.split():
        yield Repair(
            f"-W{name} stays a warning under -Werror, since older versions did not give it",
            symptom=rf"\[ -Werror (?: = | ,-W ) {name} =? \]",
            host_flags=(f"-Wno-error={name}",),
        )
    for name in _NEW_ERRORS.split():
        yield Repair(
            f"-W{name} is no error, as in older compilers",
            symptom=rf"\[ -W{name} \]",
            host_flags=(f"-Wno-error={name}",),
        )


REPAIRS: tuple[Repair, ...] = (
    Repair(
        "std::random_shuffle, auto_ptr and the like are kept, although C++17 removed them",
        symptom=undeclared(_LEFT_THE_STANDARD),
        usage=any_of(_LEFT_THE_STANDARD),
        certain=False,
        prelude=_KEEPING_WHAT_LEFT,
    ),
    Repair(
        "throw(...) after a function, which C++17 removed, is noexcept(false)",
        symptom=r"dynamic\ exception\ specification",
        usage=r"\b throw \s* \( \s* [\w:] [\w:,\s<>&*]* \)",
        only_at_errors=True,
        # The empty attribute can't follow an expression, so a statement is never taken for one.
        rewrite="noexcept(false) [[]]",
    ),
    Repair(
        "a constructor is named without template arguments, as C++20 demands",
        symptom=r"expected\ (?: unqualified-id | .\). ) \ before | template-id\ not\ allowed",
        usage=rf"""^ ( [ \t]* (?: {_SPECIFIER} [ \t]+ )* ~? \w+ ) [ \t]* < [\w\s,:.]* >
            (?= \s* \( {ARGUMENTS} \) \s* (?: [:{{;=] | noexcept ) )""",
        only_at_errors=True,
        rewrite=r"\1",
    ),
    Repair(
        "an allocator's rebind, which C++20 removed, is that of std::allocator_traits",
        symptom=rf"{QUOTE} rebind \b",
        usage=r"""(?: \b typename \s+ )? \b ( \w+ (?: :: \w+ )*? (?: < [^<>;]* > )? ) ::
            (?: template \s+ )? rebind \s* < ( (?: [^<>;] | < [^<>;]* > )* ) > \s* :: other \b""",
        only_at_errors=True,
        prelude="#include <memory>",
        rewrite=r"typename std::allocator_traits<\1>::template rebind_alloc<\2>",
    ),
    Repair(
        'a u8"" literal is made of char, as it was before C++20',
        symptom=r"\b char8_t \b",
        usage=r"\b u8 (?= R?\" )",
        only_at_errors=True,
        rewrite="",
    ),
    Repair(
        "a call of an undeclared function is no error, as before gcc 14 and clang 16",
        symptom=r"\[ -Wimplicit-function-declaration \]",
        # A function that Python no longer declares may still link, and would return half a pointer.
        unless=r"\b _? Py [A-Z_] \w+ \s* \(",
        host_flags=("-Wno-error=implicit-function-declaration",),
    ),
    Repair(
        "the file is compiled as C17, which was the default before gcc 15",
        symptom=rf"""{QUOTE} bool {QUOTE} \ cannot\ be\ (?: defined | used )
            | cannot\ use\ keyword\ {QUOTE} (?: true | false )
            | too\ many\ arguments\ to\ function .* expected\ 0,""",
        host_flags=("-std=gnu17",),
    ),
    Repair(
        "nvcc's warnings about deprecated names are no errors, since older versions gave none",
        symptom=r"error\ \#(?: 1215 | 1444 )-D",
        nvcc_flags=("-diag-suppress=1215,1444",),
    ),
    *_renamings(),
    *_as_warnings(),
)
