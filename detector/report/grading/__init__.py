"""Flags graded against labels."""

from detector.report.grading.grades import Grade, LabelGrade, grade

__all__ = ["Grade", "LabelGrade", "grade"]
