"""The class list, and who on it made each hand-in."""
