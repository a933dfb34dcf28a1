"""Lean headers: removing from preprocessed text the declarations that nothing can reach."""

ABSENT = "cupola_absent_"
"""An object that refers to a symbol with this in its name needed a function that was emptied."""

NOT_WORTH_IT = 3
"""The exit status of the trimmer when the file holds too little of torch to gain from it."""
