"""The parts of `numpy.distutils` that projects without Fortran use."""
