"""The ways in which Cupola writes and hashes files."""
