"""Beside the checks, what a student can ask for: a solution, a fresh answer cell, and handing in."""
