"""Stands for a package that only held other packages."""
