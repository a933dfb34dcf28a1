"""The parts of `numpy.distutils` that find headers and libraries."""
