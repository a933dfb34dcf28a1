"""Records what went into an output, and tells whether that has changed."""
