"""Compares Cupola's commands with those of each release of torch's own builder."""
