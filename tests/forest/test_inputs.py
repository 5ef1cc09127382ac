"""Odd input gets the right result or a clear error."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from detector.errors import UsageError
from detector.forest import IsolationForest

WHOLE = np.random.default_rng(0).integers(0, 100, (6000, 3))
NAMES = ["a", "b", "c"]


def fitted(X, **options):
    return IsolationForest(n_estimators=10, random_state=0, **options).fit(X)


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(np.ndarray.tolist, id="lists"),
        pytest.param(np.asfortranarray, id="column-major"),
        pytest.param(lambda X: np.repeat(X * 1.0, 2, axis=1)[:, ::2], id="strided"),
        pytest.param(lambda X: pd.DataFrame(X, columns=NAMES), id="pandas"),
        pytest.param(lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "float32"}), id="pandas, mixed"),
        pytest.param(lambda X: pl.DataFrame(X, NAMES), id="polars"),
        *(
            pytest.param(lambda X, kind=kind: X.astype(kind), id=kind)
            for kind in ("uint8", "float16", "float32", "longdouble", ">f8", "object")
        ),
    ],
)
def test_every_form_of_a_table_gives_the_same_scores(convert):
    X, floats = convert(WHOLE), WHOLE.astype(float)
    assert np.array_equal(fitted(X).anomaly_score(X), fitted(floats).anomaly_score(floats))


def test_the_table_is_left_as_it_was():
    X = WHOLE.astype(float)
    fitted(X, cut_margin=1, feature_choice="kurtosis").explain(X)
    assert X.flags.writeable
    assert np.array_equal(X, WHOLE)


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
@pytest.mark.parametrize("row_count", [1, 100, 6000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nan_and_infinity_are_refused_by_place(value, name, row_count, dtype):
    clean = np.column_stack([WHOLE, np.zeros(len(WHOLE))]).astype(dtype)
    forest, X = fitted(clean, n_jobs=2), clean[:row_count].copy()
    X[-1, 3] = value  # in a column that no tree cuts
    for method in forest.anomaly_score, forest.predict, forest.explain, fitted:
        with pytest.raises(UsageError, match=f"{name} at row {row_count - 1}, column 3"):
            method(X)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("order", "CF")
def test_no_nan_in_a_large_table_reaches_a_tree(value, order):
    clean = np.random.default_rng(0).normal(size=(150_000, 2))
    expected, X = fitted(clean).anomaly_score(clean[:100]), clean.copy(order)
    X[7, 1] = value
    assert np.array_equal(fitted(X).anomaly_score(clean[:100]), expected)  # no tree drew that row
    with pytest.raises(UsageError, match="row 7, column 1"):
        fitted(X, cut_margin=1)
    X[::50, 1] = value
    with pytest.raises(UsageError, match="row 0, column 1"):
        fitted(X)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([1.0, 2.0], "Reshape your data"),
        (np.zeros((2, 2, 2)), r"shape is \(2, 2, 2\)"),
        (np.zeros((0, 3)), "0 sample"),
        (np.zeros((3, 0)), "0 feature"),
        ([[1, 2], [3]], "rows of equal length"),
        ([["1", "2"]], "must hold real numbers"),
        ([[1j]], "Complex"),
        ([[10**400]], "fit a float64"),
        ([[1, None]], "NaN at row 0, column 1"),
        (np.array([["2026-01-01"]], "datetime64[D]"), "not datetime64"),
        (pd.DataFrame({"a": [1], "b": ["text"]}), "'text'"),
        (pd.DataFrame({"a": [1, 2], "b": pd.array([1, None])}), "none missing"),
        (pl.DataFrame({"a": [1, None]}), "NaN at row 1"),
        (np.ma.masked_equal([[1.0, 2.0]], 2), "masked"),
        (sparse.eye_array(3), "toarray"),
    ],
)
def test_what_is_no_table_of_numbers_is_refused(X, message):
    with pytest.raises(UsageError, match=message):
        fitted(X)


@pytest.mark.parametrize("width", [2, 4])
def test_a_wrong_width_is_refused(width):
    with pytest.raises(UsageError, match=f"X has {width} features, but IsolationForest is expecting 3"):
        fitted(WHOLE).predict(np.zeros((5, width)))


def test_columns_in_another_order_are_refused():
    frame = pl.DataFrame(WHOLE, NAMES)
    forest = fitted(frame)
    assert forest.feature_names_in_.tolist() == NAMES
    with pytest.raises(UsageError, match="column 'c' where fit saw 'b'"):
        forest.predict(frame.select("a", "c", "b"))
    assert not hasattr(forest.fit(WHOLE), "feature_names_in_")


def test_no_rows_get_no_scores():
    forest = fitted(WHOLE)
    assert forest.predict(WHOLE[:0]).shape == (0,)
    assert forest.explain(WHOLE[:0]).shape == (0, 3)


@pytest.mark.parametrize("row_count", [1, 2, 7, 1000])
@pytest.mark.parametrize("contamination", ["auto", "two_means", 0.1, 0])
def test_identical_rows_are_not_anomalies(row_count, contamination):
    X = np.full((row_count, 2), 3.0)
    forest = fitted(X, contamination=contamination)
    assert set(forest.anomaly_score(X)) == {0.5}
    assert set(forest.predict(X)) == {1}


@pytest.mark.parametrize(
    "place",
    [
        pytest.param(lambda x: x * 1e300, id="beyond float32"),
        pytest.param(lambda x: (x - 4) * 4e307, id="a range beyond float64"),
        pytest.param(lambda x: x * 1e-300, id="below float32"),
        pytest.param(lambda x: 1 + x * 1e-8, id="finer than float32"),
        pytest.param(lambda x: 1.7e9 + x, id="epoch seconds"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"feature_choice": "kurtosis"}], ids=str)
def test_units_do_not_matter(place, options):
    X = np.random.default_rng(0).random((250, 2))
    X[0, 0] = 8
    expected = fitted(X, **options).anomaly_score(X)
    assert fitted(place(X), **options).anomaly_score(place(X)) == pytest.approx(expected, abs=1e-6)
    assert expected.argmax() == 0


def test_a_value_beyond_float32_scores_like_any_beyond_the_last_cut():
    forest, X = fitted(WHOLE), WHOLE.astype(float)
    far, farther = X.copy(), X.copy()
    far[:, :2], farther[:, :2] = (1000, -1000), (1e300, -1e300)
    assert np.array_equal(forest.anomaly_score(farther), forest.anomaly_score(far))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("n_estimators", value) for value in (0, 1.5, True, "9")),
        *(("max_samples", value) for value in (0, 1.5, "all", None)),
        *(("contamination", value) for value in (-0.1, False, 0.6, float("nan"), "2means")),
        *(("max_features", value) for value in (0, 4, 1.1)),
        *(("cut_range", value) for value in (16, (1, 0), (0, np.inf), ([0, 0], [1, 1]), "ab")),
        *(("cut_margin", value) for value in (-1, np.nan, "1")),
        *(("n_jobs", value) for value in (0, 1.5)),
        ("feature_choice", "best"),
        ("scoring", "mass"),
        ("normal_label", [0]),
        ("random_state", -1),
    ],
)
def test_a_bad_option_is_refused_by_name(name, value):
    with pytest.raises(UsageError, match=f"^{name} must be"):
        IsolationForest(**{name: value}).fit(WHOLE)
