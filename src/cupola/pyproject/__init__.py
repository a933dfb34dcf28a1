"""Builds the targets of a `pyproject.toml` project, and makes them usable in place."""
