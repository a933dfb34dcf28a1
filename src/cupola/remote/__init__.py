"""Drives sccache, ccache and distcc. None of them is ever asked which headers a file reads."""
