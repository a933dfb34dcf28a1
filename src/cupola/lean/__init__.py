"""Every speed-up that changes the text that a compiler sees, with the policy for using it."""
