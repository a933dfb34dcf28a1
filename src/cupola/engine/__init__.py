"""Runs a plan: schedules its steps, judges what is fresh, and explains what fails."""
