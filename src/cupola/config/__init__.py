"""Reads `[tool.cupola]`, and describes it as a `Project`."""
