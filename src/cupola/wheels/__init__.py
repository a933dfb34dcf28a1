"""What becomes of a built project: a wheel, an sdist, an editable install or an install tree."""
