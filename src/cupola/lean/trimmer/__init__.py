"""Lean headers: removing from preprocessed text the declarations that nothing can reach."""

import re

ABSENT = "cupola_absent_"
"""An object that refers to a symbol with this in its name needed a function that was emptied."""


def emptied_function(symbols: str) -> str:
    """The name of the first function that a list of demangled symbols shows to be missing."""
    return "".join(re.findall(rf"{ABSENT}(\w*)", symbols)[:1])
