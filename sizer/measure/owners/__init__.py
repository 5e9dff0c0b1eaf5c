"""Step 3: say who owns each byte."""
