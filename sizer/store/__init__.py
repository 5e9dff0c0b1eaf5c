"""Snapshots on disk, and their migrations."""
