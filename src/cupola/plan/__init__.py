"""Turns a project, a toolchain and settings into commands. Pure: nothing here reads the machine."""
