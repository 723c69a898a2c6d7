"""Grades as files for a spreadsheet, Canvas, Moodle or Brightspace."""
