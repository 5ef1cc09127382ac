"""Flags graded against labels."""

from detector.evaluation.grades import Grade, LabelGrade, grade

__all__ = ["Grade", "LabelGrade", "grade"]
