"""Builds a project's wheels for several versions of Python, torch and CUDA."""
