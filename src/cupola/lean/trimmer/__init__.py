"""Removes from preprocessed C++ the library declarations that the rest of the text cannot reach.

"The library" is torch's headers and the compiler's intrinsics. `translation_unit` runs the steps:

1. `text` cuts the preprocessor's output into sections: the library's, the system's and the user's.
   `splicing` first restores the operator headers that the stub headers of `operators` left out.
2. `parsing` finds the declarations (`outline`), and what each declares (`classify`, `members`).
3. `hazards` raises `UnsureError` if removing code could change what the rest means.
4. `roots` collects the names that code outside the library uses (`uses`).
5. Two passes `walk` from the roots through the `symbol_table`. `estimate` guesses which functions
   need their `bodies`, and `reachability` decides which declarations stay.
6. The edits are applied with every line in its place, and `type_names` adds its assertions.

`__main__` serves the engine's requests, and `index` caches parse results between builds.
"""

import re

ABSENT = "cupola_absent_"
"""An object that refers to a symbol with this in its name needed a function that was emptied."""


def emptied_function(symbols: str) -> str:
    """Returns the first emptied function that the demangled symbols refer to, or ""."""
    match = re.search(rf"{ABSENT}(\w*)", symbols)
    return match[1] if match else ""
