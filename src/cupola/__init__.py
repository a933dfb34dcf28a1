"""Cupola builds Python packages that hold C++ or CUDA code."""
