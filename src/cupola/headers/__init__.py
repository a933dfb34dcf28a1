"""Lean headers: removing from preprocessed text the declarations that nothing can reach."""

ABSENT = "cupola_absent_"
"""An object that refers to a symbol with this in its name needed a function that was emptied."""
