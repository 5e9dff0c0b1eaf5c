"""Keep one comment up to date on a pull request: on GitHub, Gitea, Forgejo or GitLab."""
