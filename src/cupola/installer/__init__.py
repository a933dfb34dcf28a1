"""Fetches a project, builds its wheel with its own backend, and installs it."""
