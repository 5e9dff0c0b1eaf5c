"""The length of the file that gets flashed."""
