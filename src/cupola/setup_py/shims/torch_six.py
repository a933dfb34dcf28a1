"""The constants of `torch._six`."""

import collections.abc
import math

PY2, PY3, PY37 = False, True, True
inf, nan = math.inf, math.nan
string_classes = (str, bytes)
int_classes = int
container_abcs = collections.abc
