"""Packs a built project as a wheel, an sdist or an install tree."""
