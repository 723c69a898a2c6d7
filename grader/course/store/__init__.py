"""What a course folder holds, and the one way to read and write each part of it. Nothing here needs torch."""
