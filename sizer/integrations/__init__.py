"""Outside programs and services: Cargo, git, GitHub and GitLab."""
