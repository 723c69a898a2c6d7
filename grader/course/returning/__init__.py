"""Feedback on its way back to the students: as a zip for an LMS, or through nbgrader's exchange."""
