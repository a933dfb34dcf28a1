"""Keeps compiled objects for every checkout and environment of a machine."""
