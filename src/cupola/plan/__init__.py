"""Turns a project, a toolchain and settings into commands. It never reads the machine."""
