"""Holds the repairs, shims and translations that let sources build on a newer toolchain."""
