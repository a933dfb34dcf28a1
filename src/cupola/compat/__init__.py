"""Repairs, shims and translations, which let sources build on a toolchain that they predate."""
