"""Step 2: find the references between items, and who makes them."""
