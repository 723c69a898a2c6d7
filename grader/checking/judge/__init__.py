"""Step 3: compare an observation with the references, and name the mistake."""
