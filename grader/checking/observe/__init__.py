"""Step 2: run an answer on cases, and keep what it does as plain data. Only this step runs a student's code."""
