"""Builds and loads modules while a program runs."""
