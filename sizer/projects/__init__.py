"""What a project builds, and where."""
