"""Says what is wrong with a machine or a binary, and how to fix it."""
