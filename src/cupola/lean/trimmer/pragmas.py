"""Classifies the pragmas in preprocessed text by what they may do."""

from __future__ import annotations

import re

_START = r"\s*\#\s*pragma\s+"
_SETS_A_STATE = re.compile(
    rf"""{_START}(?:
        (?:GCC|clang)\s+(?:diagnostic|visibility|system_header|target|optimize)
      | GCC\s+(?:push|pop|reset)_options
      | nv_diag | diag_ | warning | once | pack | push_macro | pop_macro  # #pragma pack(1)
    )""",
    re.VERBOSE,
)
_LOCAL = re.compile(
    rf"""{_START}(?:
        (?:no)?unroll | (?:GCC\s+)?ivdep | GCC\s+unroll | clang\s+loop
      | nv_exec_check_disable | hd_warning_disable
      | omp\s+(?:parallel|for|simd|atomic|critical|barrier|single)  # #pragma omp for
    )\b""",
    re.VERBOSE,
)
_SURVIVES_PREPROCESSING = re.compile(
    rf"""{_START}(?:
        # These change no code.
        (?:GCC|clang)\s+(?:diagnostic|system_header|poison|warning|deprecated|final)\b.*
      | (?:nv_diag\w*|diag_\w*|warning|message|once|mark|region|endregion|push_macro|pop_macro)\b.*
      | nv_exec_check_disable | hd_warning_disable
        # The preprocessor expands the macros in these, or else nothing does.
      | omp\b.* | GCC\s+visibility\b.* | STDC\s.*
        # These have no place for a macro: `pack(push, 1)`, `unroll 4`, `clang loop unroll(full)`.
      | pack\s*\((?:push|pop|[\d,\s])*\)
      | (?:GCC\s+)?(?:ivdep|(?:no)?unroll[\s\d()]*)
      | clang\s+loop(?:\s+\w+\s*\(\s*(?:enable|disable|full|assume_safety|\d+)\s*\))+
      | float_control\s*\((?:precise|except|on|off|push|pop|[,\s])*\)
      | GCC\s+(?:push|pop|reset)_options
      | GCC\s+(?:target|optimize)(?:"[^"]*"|[\s(),\d])*
    )\s* | \s*\#\s*(?:ident|embed)\b.*""",
    re.VERBOSE,
)
_CHANGES_MACROS = re.compile(rf"{_START}GCC\s+(?:target|optimize)\b")
_MOVES_FUNCTIONS = re.compile(rf"{_START}(?:interface|implementation)\b")


def may_name_a_declaration(pragma: str) -> bool:
    """Tells whether it does more than set a state for all that follows."""
    return not _SETS_A_STATE.match(pragma)


def is_local(pragma: str) -> bool:
    """Tells whether it applies only to the next statement or function, and is removed with it."""
    return bool(_LOCAL.match(pragma))


def survives_preprocessing(pragma: str, *, in_system_header: bool) -> bool:
    """Tells whether it surely means the same when the preprocessor runs by itself.

    `clang -E` leaves the macros in most pragmas unexpanded, and the compiler then no longer knows
    them. And only the compiler sets macros such as `__AVX2__` for `#pragma GCC target`, which the
    headers of its own vector functions allow for.
    """
    if _CHANGES_MACROS.match(pragma) and not in_system_header:
        return False
    return bool(_SURVIVES_PREPROCESSING.fullmatch(pragma))


def moves_functions_to_another_object(pragma: str) -> bool:
    return bool(_MOVES_FUNCTIONS.match(pragma))
