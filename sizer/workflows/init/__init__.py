"""Write a first budget file from what a project holds."""
