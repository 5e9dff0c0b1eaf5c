"""The budget file, its rules and their verdicts."""

from sizer.budget.file import parse_budget, read_budget
from sizer.budget.keys import Budget, ImageBudget

__all__ = ["Budget", "ImageBudget", "parse_budget", "read_budget"]
