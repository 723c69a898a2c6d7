"""Step 1: from a notebook's cells to the program of one answer. Nothing is run, and torch is not needed."""
