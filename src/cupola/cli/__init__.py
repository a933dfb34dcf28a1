"""Holds the `cupola` command's parser, and one module for each of its commands."""
