"""Build head and other commits, and keep what is known of them."""
