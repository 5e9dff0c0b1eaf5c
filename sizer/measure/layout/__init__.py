"""Step 1: cut sections into items."""
