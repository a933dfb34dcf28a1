"""Reads objects and shared libraries, without loading or running them."""
