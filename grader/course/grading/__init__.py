"""From chosen files to stored results: hidden cases, workers, and saving."""
