"""Fetches a CUDA toolkit and a g++ from conda-forge, for `cupola toolkit`."""
