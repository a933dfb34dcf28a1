"""Runs programs within a budget, and keeps builds out of each other's way."""
