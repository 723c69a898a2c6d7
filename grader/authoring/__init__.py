"""For whoever writes lessons: building their generated files, and proving their checks."""
