"""The gate: build, measure, find the bases and judge."""

from sizer.workflows.check.run import DEFAULT_BUDGET, run_check

__all__ = ["DEFAULT_BUDGET", "run_check"]
