"""Explains a recorded build."""
