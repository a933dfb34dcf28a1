"""Models a compiler's command: its options, response files, depfiles and stages."""
