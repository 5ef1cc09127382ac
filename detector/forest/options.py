"""The forest's options, and the one place where they are checked."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from detector.errors import UsageError


@dataclass(kw_only=True, eq=False, repr=False)
class Options:
    """As in scikit-learn, options are stored as given and checked by `fit`."""

    n_estimators: int = 100
    max_samples: int | float | str = "auto"
    contamination: float | str = "auto"
    max_features: int | float = 1.0
    feature_choice: str = "random"
    scoring: str = "path_length"
    normal_label: object = None
    cut_range: Any = None
    cut_margin: float | None = None
    random_state: int | np.random.Generator | np.random.RandomState | None = None
    n_jobs: int | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(Options)}

    def set_params(self, **options: Any) -> Self:
        known = self.get_params()
        if unknown := sorted(options.keys() - known.keys()):
            raise UsageError(f"Invalid parameter {unknown[0]!r}. The forest takes: {', '.join(known)}")
        vars(self).update(options)
        return self

    def __repr__(self) -> str:
        given = ((field, repr(getattr(self, field.name))) for field in fields(Options))
        changed = (f"{field.name}={value}" for field, value in given if value != repr(field.default))
        return f"{type(self).__name__}({', '.join(changed)})"

    def _check_options(self, width: int) -> None:
        def require(name: str, holds: bool, wanted: str) -> None:
            if not holds:
                raise UsageError(f"{name} must be {wanted}, not {getattr(self, name)!r}")

        require("n_estimators", _is_whole(self.n_estimators, 1), "a whole number from 1 up")
        require(
            "max_samples",
            _is_word(self.max_samples, "auto")
            or _is_whole(self.max_samples, 1)
            or _is_share(self.max_samples),
            '"auto", a number of rows, or a fraction in (0, 1]',
        )
        require(
            "contamination",
            _is_word(self.contamination, "auto", "two_means")
            or _is_share(self.contamination, 0.5)
            or _is_zero(self.contamination),
            '"auto", "two_means", or a fraction in [0, 0.5]',
        )
        require(
            "max_features",
            _is_whole(self.max_features, 1, width) or _is_share(self.max_features),
            f"a number of columns from 1 to {width}, or a fraction in (0, 1]",
        )
        require(
            "feature_choice", _is_word(self.feature_choice, "random", "kurtosis"), '"random" or "kurtosis"'
        )
        require(
            "scoring",
            _is_word(self.scoring, "path_length", "relative_mass"),
            '"path_length" or "relative_mass"',
        )
        require(
            "normal_label",
            self.normal_label is None or isinstance(self.normal_label, str | Real | np.bool_),
            "None, or one number or text",
        )
        require(
            "cut_range",
            self.cut_range is None or _is_range(self.cut_range, width),
            f"None or (low, high) with low <= high, both finite numbers or both {width} of them",
        )
        require(
            "cut_margin",
            self.cut_margin is None
            or (isinstance(self.cut_margin, Real) and 0 <= self.cut_margin < math.inf),
            "None or a finite number from 0 up",
        )
        require(
            "random_state",
            isinstance(self.random_state, np.random.Generator | np.random.RandomState | None)
            or _is_whole(self.random_state, 0),
            "None, a whole number from 0 up, or a numpy generator",
        )
        require(
            "n_jobs",
            self.n_jobs is None or (_is_whole(self.n_jobs, -math.inf) and self.n_jobs != 0),
            "None, a number of threads, or -1 for one on each core",
        )

    def _sample_size(self, row_count: int) -> int:
        return _portion(256 if isinstance(self.max_samples, str) else self.max_samples, row_count)

    def _subspace_size(self, width: int) -> int | None:
        """None for the default of 1.0, which sets no limit."""
        unlimited = self.max_features == 1 and not isinstance(self.max_features, Integral)
        return None if unlimited else _portion(self.max_features, width)


def _portion(wanted: float, available: int) -> int:
    return min(int(wanted), available) if isinstance(wanted, Integral) else max(1, int(wanted * available))


def _is_word(value: object, *words: str) -> bool:
    return isinstance(value, str) and value in words


def _is_whole(value: Any, least: float, most: float = math.inf) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and least <= int(value) <= most


def _is_share(value: Any, most: float = 1.0) -> bool:
    return isinstance(value, Real) and not isinstance(value, Integral) and 0 < float(value) <= most


def _is_zero(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and float(value) == 0


def _is_range(value: Any, width: int) -> bool:
    try:
        ends = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        return False
    return ends.shape in ((2,), (2, width)) and bool(np.isfinite(ends).all() and (ends[0] <= ends[1]).all())
