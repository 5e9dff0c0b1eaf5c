"""Cargo workspaces: their programs, features, folders and builds."""
