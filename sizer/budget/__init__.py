"""The budget file, its rules and their verdicts."""
