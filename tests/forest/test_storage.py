"""Saved forests open unchanged in every later release, and damaged ones get a clear error."""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from detector.errors import UsageError
from detector.forest import IsolationForest, storage

SAVED = Path(__file__).with_name("saved")
"""A forest in each version of the format, and what it said of some rows. Add to these; never remake them."""

X = np.random.default_rng(0).normal(size=(600, 3))


@pytest.fixture(scope="module")
def small():
    return IsolationForest(n_estimators=3, max_samples=8, random_state=0).fit(X)


@pytest.mark.parametrize("version", range(1, storage.VERSION + 1))
def test_every_version_of_the_format_still_opens(version):
    forest = IsolationForest.load(SAVED / f"version-{version}.npz")
    then = json.loads((SAVED / f"version-{version}.json").read_text())
    assert forest.anomaly_score(then["rows"]) == pytest.approx(then["scores"], abs=1e-7)
    assert forest.predict(then["rows"]).tolist() == then["labels"]
    assert forest.feature_names_in_.tolist() == then["names"]
    assert list(forest.centres_) == then["centres"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"cut_range": (0.0, 16.0), "contamination": "two_means"},
        {"scoring": "relative_mass", "contamination": np.float32(0.25), "max_samples": np.int64(300)},
        {"max_samples": 1, "max_features": 1},
    ],
    ids=str,
)
def test_a_copy_is_the_same_forest_however_it_is_made(tmp_path, options):
    frame = pl.DataFrame(X, ["a", "b", "größe"])
    forest = IsolationForest(random_state=0, **options).fit(frame)
    decisions = forest.decision_function(frame)
    forest.save(tmp_path / "my.forest")
    for other in (
        IsolationForest.load(str(tmp_path / "my.forest")),
        IsolationForest.from_arrays(forest.to_arrays()),
        pickle.loads(pickle.dumps(forest)),
        copy.deepcopy(forest),
    ):
        assert np.array_equal(other.decision_function(frame), decisions)
        assert np.array_equal(other.explain(X[:9]), forest.explain(X[:9]))
        assert other.get_params() == forest.get_params()
        assert (other.centres_, other.max_samples_) == (forest.centres_, forest.max_samples_)
        assert other.feature_names_in_.tolist() == frame.columns
    assert [path.name for path in tmp_path.iterdir()] == ["my.forest"]


def test_options_set_after_the_fit_do_not_change_what_is_saved():
    forest = IsolationForest(random_state=np.random.default_rng(0)).fit(X).set_params(scoring="relative_mass")
    assert np.array_equal(
        IsolationForest.from_arrays(forest.to_arrays()).anomaly_score(X), forest.anomaly_score(X)
    )


def test_arrays_share_no_memory_with_a_forest(small):
    arrays, scores = small.to_arrays(), small.anomaly_score(X[:1])
    restored = IsolationForest.from_arrays(arrays)
    arrays["cuts"].fill(99)
    assert small.anomaly_score(X[:1]) == restored.anomaly_score(X[:1]) == scores


def test_a_changed_byte_is_reported_or_harmless_and_a_cut_file_is_reported(small, tmp_path):
    path = tmp_path / "forest.npz"
    small.save(path)
    whole, scores = path.read_bytes(), small.decision_function(X)
    for place in range(0, len(whole), 3):
        path.write_bytes(whole[:place])
        with pytest.raises(UsageError, match=r"forest\.npz: not a saved forest, or a damaged one"):
            IsolationForest.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        try:
            assert np.array_equal(IsolationForest.load(path).decision_function(X), scores)
        except UsageError as error:
            assert "damaged" in str(error)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("forest_version", lambda array: array + 1, "Upgrade"),
        ("forest_version", lambda array: array * 0, "version is unknown"),
        ("details", lambda array: array[:-1], "details cannot be read"),
        ("cuts", lambda array: array[:-1], "differ in length"),
        ("cuts", lambda array: array * np.nan, "not a finite number"),
        ("cuts", lambda array: array.astype(np.float32), "wrong type"),
        ("columns", lambda array: np.where(array < 0, array, 3), "column that does not exist"),
        ("columns", lambda array: array[::-1], "do not form trees"),
        ("node_counts", lambda array: array.sum(keepdims=True), "do not form trees"),
        ("sizes", lambda array: array + 1, "do not add up"),
    ],
)
def test_arrays_that_are_no_forest_are_refused(small, name, change, message):
    arrays = small.to_arrays()
    with pytest.raises(UsageError, match=message):
        IsolationForest.from_arrays(arrays | {name: change(arrays[name])})


def test_a_tree_taller_than_its_sample_allows_is_refused(small):
    tall = {
        "columns": np.array([0, 0, -1, -1, -1], np.int32),
        "cuts": np.zeros(5),
        "sizes": np.array([2, 2, 0, 1, 1], np.int32),
        "node_counts": np.array([5]),
    }
    with pytest.raises(UsageError, match="too tall"):
        IsolationForest.from_arrays(small.to_arrays() | tall)


@settings(max_examples=200)
@given(
    name=st.sampled_from(["columns", "sizes", "node_counts"]),
    changes=st.dictionaries(
        st.integers(0, 99), st.integers(-2, 12) | st.just(2**31 - 1), min_size=1, max_size=3
    ),
)
def test_any_arrays_that_are_accepted_can_be_scored(small, name, changes):
    arrays = small.to_arrays()
    arrays[name].put(list(changes), list(changes.values()), mode="wrap")
    try:
        forest = IsolationForest.from_arrays(arrays)
    except UsageError as error:
        assert "damaged" in str(error)
    else:
        assert ((forest.anomaly_score(X) > 0) & (forest.anomaly_score(X) <= 1)).all()


def test_a_pickle_inside_a_file_is_not_run(small, tmp_path):
    class LeavesAMark:
        def __reduce__(self):
            return Path.touch, (tmp_path / "mark",)

    np.savez(tmp_path / "inside.npz", **small.to_arrays() | {"details": np.array([LeavesAMark()])})
    (tmp_path / "bare.npz").write_bytes(pickle.dumps(LeavesAMark()))
    for name in "inside.npz", "bare.npz":
        with pytest.raises(UsageError, match="not a saved forest"):
            IsolationForest.load(tmp_path / name)
    assert not (tmp_path / "mark").exists()


def test_another_archive_is_no_forest(tmp_path):
    np.savez(tmp_path / "data.npz", X=X)
    with pytest.raises(UsageError, match="no array named 'forest_version'"):
        IsolationForest.load(tmp_path / "data.npz")


def test_a_failed_save_keeps_the_earlier_file(small, tmp_path, monkeypatch):
    def fill_the_disk(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "forest.npz"
    path.write_text("earlier")
    monkeypatch.setattr(storage.os, "fsync", fill_the_disk)
    with pytest.raises(OSError, match=r"No space left.*forest\.npz"):
        small.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
