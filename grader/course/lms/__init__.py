"""How Canvas, Moodle, Blackboard and Brightspace write names, times and numbers."""
