"""Checks which repairs a build made."""

import re


def repairs_in(built):
    """Returns the place of each repair, by its note."""
    return {
        what: place for place, what in re.findall(r"note: repaired (.+?:\d+): (.*)", built.output)
    }
