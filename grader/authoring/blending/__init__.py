"""Making the blends of an exercise: see `grader.checking.judge.blends`."""
