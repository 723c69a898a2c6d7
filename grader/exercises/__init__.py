"""The checks of the built-in lessons: `lesson_<name>` lists those of the lesson `<name>`. The catalogue loads them."""
