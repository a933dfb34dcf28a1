"""Builds a project both plain and lean, and compares the objects."""
