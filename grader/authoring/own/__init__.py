"""An instructor's own lessons: starting one, and building it into the course."""
