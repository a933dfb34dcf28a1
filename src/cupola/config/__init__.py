"""Reads `[tool.cupola]`, and resolves it into a `Project`."""
