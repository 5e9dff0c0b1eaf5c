"""Lay out each result as a document."""
