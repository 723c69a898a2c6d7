"""Deriving twists from an exercise's cases. `grader.contract.twists` lists their kinds."""
