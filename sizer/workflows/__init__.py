"""The steps of each job that builds, searches or waits."""
