"""The forest as users meet it, with scikit-learn's conventions."""

import os
import sys
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from detector.errors import UsageError
from detector.forest import columns, growing, storage
from detector.forest.options import Options
from detector.forest.rows import Table, as_rows, as_table, column_names, require_finite
from detector.forest.sampling import draw_samples
from detector.forest.scoring import Scorer
from detector.forest.threads import in_shares
from detector.forest.threshold import two_means
from detector.forest.trees import Trees

_DRAWS_WORTH_A_THREAD = 12_800
_VALUES_CHECKED_WHOLE = 250_000
_SMALLEST_SPLIT_BY_MASS = 5


class IsolationForest(Options):
    """Finds anomalies by how few random cuts isolate them (Liu, Ting and Zhou, 2008).

    >>> X = np.random.default_rng(0).normal(size=(1000, 2))
    >>> forest = IsolationForest(random_state=0).fit(X)
    >>> forest.predict([[0, 0], [5, 5]]).tolist()
    [1, -1]

    Parameters
    ----------
    n_estimators
        The number of trees.
    max_samples
        The rows that each tree grows on: a number, a fraction, or "auto" for 256. Never more than there are.
    contamination
        Where `predict` draws its line: "auto" at a score of 0.5, a fraction so that this share of the
        training rows lies beyond it, or "two_means" midway between the two centres of the training scores.
        0 says that the training rows are clean: only a row stranger than all of them is an anomaly.
    max_features
        The columns that each tree may cut: a number or a fraction.
    feature_choice
        How a tree gets those columns: at "random", or by the highest "kurtosis" in its sample. With
        "kurtosis" and `max_features` left at 1.0, it gets those with clearly heavier tails than a normal's.
    scoring
        "path_length", or "relative_mass" for anomalies that are sparse only beside their neighbours.
    normal_label
        When set, `fit(X, y)` learns only from the rows whose `y` equals it.
    cut_range
        (low, high): cuts fall anywhere in this range or the data's, so that scores keep rising beyond the
        training data. Both are numbers, or both hold a number for each column.
    cut_margin
        The same, with each column's range widened on both sides by this multiple of itself.
    random_state
        A seed gives the same forest whatever `n_jobs` is.
    n_jobs
        Threads for fitting and scoring. None is one; -1 is one for each core.

    Attributes
    ----------
    offset_
        `decision_function` is `score_samples` minus this.
    centres_
        The low and the high centre of the training rows' `anomaly_score` where 2-means was used, else None.
    max_samples_, n_features_in_, feature_names_in_
        As in scikit-learn.
    """

    offset_: float
    centres_: tuple[float, float] | None

    def fit(self, X: Any, y: Any = None) -> Self:
        """Grow the trees. `y` is ignored unless `normal_label` is set."""
        table = as_table(X)
        if not table.size:
            lacking = "feature" if len(table) else "sample"
            raise UsageError(f"X has 0 {lacking}(s) (shape={table.shape}) while a minimum of 1 is required.")
        width = table.shape[1]
        self._check_options(width)
        if self._checks_all_of(table):
            require_finite(table)
        if self.normal_label is not None:
            table = self._normal_rows(table, y)
        scorer = Scorer(self._grow(table), width, self.scoring == "relative_mass")
        self._adopt(scorer, column_names(X), *self._threshold(scorer, table))
        return self

    def anomaly_score(self, X: Any) -> NDArray[np.float64]:
        """The paper's s(x), or the relative mass: from 0 to 1, higher being stranger."""
        table = self._table_like_training(X)
        return self._scorer.score(table, self.n_jobs)

    def score_samples(self, X: Any) -> NDArray[np.float64]:
        """The opposite of `anomaly_score`: lower is stranger."""
        return -self.anomaly_score(X)

    def decision_function(self, X: Any) -> NDArray[np.float64]:
        """Negative for anomalies."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> NDArray[np.int64]:
        """-1 for anomalies and 1 for other rows."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def fit_predict(self, X: Any, y: Any = None) -> NDArray[np.int64]:
        return self.fit(X, y).predict(X)

    def explain(self, X: Any) -> NDArray[np.float64]:
        """Each column's share in each row's score: X's shape, none negative, each row adding up to 1.

        A column earns what its cuts took off the row's expected path length, less what they added. Where no
        column earns anything, the row is ordinary, and the columns that the forest cuts share evenly.
        """
        table = self._table_like_training(X)
        return self._scorer.explain(table, self.n_jobs)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """The fitted forest as new one-dimensional arrays of numbers."""
        self._require_fitted()
        self._check_options(self.n_features_in_)
        details = storage.Details(
            options=self.get_params(),
            width=self.n_features_in_,
            column_names=self._names,
            by_relative_mass=self._scorer.by_relative_mass,
            offset=self.offset_,
            centres=self.centres_,
        )
        return storage.pack(self._scorer.trees, details)

    @classmethod
    def from_arrays(cls, arrays: storage.Arrays) -> Self:
        """The forest that `to_arrays` described. It gives the very same scores."""
        trees, details = storage.unpack(arrays)
        forest = cls().set_params(**details.options)
        if isinstance(forest.cut_range, list):
            forest.cut_range = tuple(forest.cut_range)
        scorer = Scorer(trees, details.width, details.by_relative_mass)
        forest._adopt(scorer, details.column_names, details.offset, details.centres)
        return forest

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted forest to a file that this and every later release can `load`."""
        storage.write(Path(path), self.to_arrays())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a saved forest. Nothing in the file is run."""
        try:
            return cls.from_arrays(storage.read(Path(path)))
        except UsageError as error:
            raise UsageError(f"{path}: {error}") from None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_scorer")

    def __sklearn_tags__(self) -> Any:
        # Only scikit-learn calls this, so it is installed.
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type="outlier_detector", target_tags=TargetTags(required=False))

    def _cuts_in_box(self) -> bool:
        return self.cut_range is not None or self.cut_margin is not None

    def _checks_all_of(self, table: Table) -> bool:
        """A plain fit on a large table checks only the values it uses: the rest would cost more than it."""
        plain = self.normal_label is None and self.feature_choice == "random" and not self._cuts_in_box()
        return table.size <= _VALUES_CHECKED_WHOLE or not plain

    def _normal_rows(self, table: Table, y: Any) -> Table:
        labels = np.asarray(y)
        if labels.shape != (len(table),):
            raise UsageError(
                f"normal_label is set, so fit needs y, with one label for each of {len(table)} rows"
            )
        normal: NDArray[np.bool_] = labels == self.normal_label
        if not normal.any():
            raise UsageError(f"no label in y equals normal_label={self.normal_label!r}")
        return table[normal]

    def _grow(self, table: Table) -> Trees:
        row_count, width = table.shape
        sample_size, subspace_size = self._sample_size(row_count), self._subspace_size(width)
        generator = np.random.default_rng(self.random_state)
        seeds = generator.integers(2**64, size=(3, self.n_estimators), dtype=np.uint64)
        smallest_split = _SMALLEST_SPLIT_BY_MASS if self.scoring == "relative_mass" else 2
        box = growing.NO_BOX
        if self._cuts_in_box():
            table = as_rows(table)
            box = columns.cut_box(table, self.cut_range, self.cut_margin)

        def grow_share(share: slice) -> Trees:
            for_rows, for_columns, for_cuts = (each[share] for each in seeds)
            samples = draw_samples(for_rows, row_count, sample_size)
            if self.feature_choice == "kurtosis":
                subspaces = columns.by_kurtosis(table, samples, subspace_size)
            else:
                drawn = draw_samples(for_columns, width, subspace_size or width)
                subspaces = columns.Subspaces(drawn, np.full(len(drawn), drawn.shape[1]))
            return growing.grow(table, for_cuts, samples, subspaces, box, smallest_split)

        shares = in_shares(grow_share, seeds.shape[1], self.n_jobs, _DRAWS_WORTH_A_THREAD // sample_size)
        return Trees(*map(np.concatenate, zip(*shares, strict=True)))

    def _threshold(self, scorer: Scorer, table: Table) -> tuple[float, tuple[float, float] | None]:
        """`offset_` and `centres_`. Relative mass has no natural line, so for it "auto" means 2-means."""
        if self.contamination == "auto" and not scorer.by_relative_mass:
            return -0.5, None
        scores = scorer.score(table, self.n_jobs)
        if isinstance(self.contamination, str):
            centres = two_means(scores)
            return -sum(centres) / 2, centres
        return float(np.percentile(-scores, 100 * self.contamination)), None

    def _adopt(
        self, scorer: Scorer, names: list[str] | None, offset: float, centres: tuple[float, float] | None
    ) -> None:
        self._scorer, self._names = scorer, names
        self.n_features_in_, self.max_samples_ = scorer.width, int(scorer.trees.sizes[0])
        self.offset_, self.centres_ = offset, centres
        vars(self).pop("feature_names_in_", None)
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            # Code that uses scikit-learn expects its error. Both kinds are ValueErrors.
            kind = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", UsageError)
            raise kind("This IsolationForest is not fitted yet. Call fit first")

    def _table_like_training(self, X: Any) -> Table:
        self._require_fitted()
        table = as_table(X)
        if table.shape[1] != self.n_features_in_:
            raise UsageError(
                f"X has {table.shape[1]} features, but IsolationForest is expecting {self.n_features_in_} "
                "features as input"
            )
        if self._names and (names := column_names(X)) and names != self._names:
            found, wanted = next(pair for pair in zip(names, self._names, strict=True) if pair[0] != pair[1])
            raise UsageError(
                f"X has the column {found!r} where fit saw {wanted!r}. "
                "Select the columns of feature_names_in_, in that order"
            )
        return table
