"""Tests of the PR comment, the forge clients and the action."""
