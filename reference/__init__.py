"""What each op means: its formula, and the arithmetics that evaluate it."""
