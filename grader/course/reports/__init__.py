"""From the gradebook to what people read: scores.csv, the feedback and the class report."""
