"""Fetches a project, builds its wheel with its own backend, and installs it."""

WORK_VARIABLE = "_CUPOLA_WORK"
"""Names a temporary folder that lasts through all the hooks of one project's backend."""
