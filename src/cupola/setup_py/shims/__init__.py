"""Holds what `modules.py` and `names.py` supply where nothing has taken its place."""
