"""Answers that are unusually alike: evidence for a person to read. Nothing here changes a grade or writes a file."""
