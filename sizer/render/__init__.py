"""Results as format-neutral documents, and the formats that draw them."""
