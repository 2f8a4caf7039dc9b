"""A response and a gold answer in, a verdict out. docs/grading.md states the rules."""

from mathforge_verl.grading.extraction import opens_thinking
from mathforge_verl.grading.grader import grade
from mathforge_verl.grading.verdict import Reason, Verdict

__all__ = ["Reason", "Verdict", "grade", "opens_thinking"]
