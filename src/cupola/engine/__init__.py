"""Runs a plan: schedules its steps, skips those that are fresh, and explains what fails."""
