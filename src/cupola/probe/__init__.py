"""Reads the machine: compilers, CUDA, Python, torch, GPUs and memory."""
