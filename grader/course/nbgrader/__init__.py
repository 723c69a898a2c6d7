"""What nbgrader's own commands call inside a course folder."""
