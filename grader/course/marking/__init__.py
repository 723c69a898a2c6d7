"""Marking by hand: the marking page, spreadsheets for assistants, and Formgrader."""
