"""git: commits, checkouts and worktrees."""
