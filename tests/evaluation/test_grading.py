import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from detector.errors import UsageError
from detector.evaluation import baselines, grade
from detector.evaluation.grades import Truth
from detector.evaluation.guilt import Guilt, average_precision
from detector.evaluation.sides import Named, passing_labels, sides_of

SECOND = 1_000_000


def test_figures_worked_out_on_paper():
    label, flagged, unbillable, second, cost = zip(
        ("honest", 1, 0, 0, 1.0),
        ("bot", 0, 0, 10, 2.0),
        ("honest", 1, 0, 15, 0.5),
        ("bot", 1, 0, 40, 3.0),
        ("bot", 1, 0, 50, np.nan),
        ("honest", 1, 1, 55, 9.0),
        ("double_click", 1, 1, 56, 9.0),
        ("farm", 0, 0, 60, 4.0),
        ("Honest ", 0, 0, 70, 1.0),
        ("honest", 0, 0, 80, 1.0),
        strict=True,
    )
    result = grade(label, flagged, unbillable=unbillable, times_us=np.array(second) * SECOND, cost=cost)
    assert (result.precision, result.recall, result.honest_share_flagged) == (0.5, 0.5, 0.5)
    assert (result.mean_recall, result.lowest_recall) == (pytest.approx(1 / 3), 0)
    assert (result.honest_clicks, result.fraud_clicks, result.set_aside) == (4, 4, 1)
    assert (result.fraud_cost, result.fraud_cost_flagged, result.honest_cost_flagged) == (9, 3, 1.5)
    assert (result.honest_cost, result.set_aside_cost) == (3.5, 9)
    assert (result.fraud_money_caught, result.honest_money_taken) == (3 / 9, 1.5 / 3.5)
    bot, farm = result.labels["bot"], result.labels["farm"]
    assert (bot.seconds_to_detect, bot.precision, bot.cost_flagged) == (30, pytest.approx(2 / 3), 3)
    assert (farm.seconds_to_detect, farm.precision) == (None, None)


def test_unbillable_fraud_is_caught_and_an_unbillable_honest_click_is_in_no_share():
    labels = ["bot", "bot", "honest", "honest"]
    result = grade(labels, [1, 0, 1, 0], unbillable=[1, 0, 1, 0], cost=[1, 3, 5, 7])
    assert (result.recall, result.fraud_money_caught) == (0.5, 0.25)
    assert (result.honest_cost, result.honest_money_taken, result.honest_share_flagged) == (7, 0, 0)


def guilt_of(rows, passing=(), **columns):
    """Each row is a publisher, a label and how many such clicks there are. A click costs 1."""
    publishers, labels = zip(*(row[:2] for row in rows for _ in range(row[2])), strict=True)
    truth = Truth(labels, Named(passing=passing), "label", cost=np.ones(len(labels)))
    return Guilt(truth, pl.Series(publishers), **columns)


@pytest.mark.parametrize(
    ("fraud", "honest", "standing"),
    [
        (60, 340, "guilty"),
        (60, 341, "borderline"),
        (50, 0, "guilty"),
        (49, 0, "borderline"),
        (3, 97, "borderline"),
        (3, 98, "innocent"),
        (0, 1, "innocent"),
    ],
)
def test_a_publisher_at_each_edge(fraud, honest, standing):
    guilt = guilt_of([("p", "bot", fraud), ("p", "honest", honest), ("p", "unknown", 500), (None, "bot", 99)])
    found = {name: getattr(guilt, name) for name in ("guilty", "innocent", "borderline")}
    assert found == {name: {"p"} if name == standing else set() for name in found}


def test_fraud_that_passes_through_makes_nobody_guilty():
    rows = [("a", "fraud:competitor", 50), ("b", "fraud:farm", 50), ("c", "fraud:farm", 50), ("d", "ok", 50)]
    behind = np.repeat([True, True, False, True], 50)
    assert guilt_of(rows).guilty == {"a", "b", "c"}
    assert guilt_of(rows, passing=["Fraud:Competitor"]).innocent == {"a", "d"}
    assert guilt_of(rows, behind=behind).innocent == {"c", "d"}
    assert guilt_of(rows, passing=["fraud:competitor"], behind=behind).guilty == {"b"}


def test_holds_and_ranks_worked_out_on_paper():
    rows = [("held", "bot", 50), ("held", "honest", 10), ("missed", "bot", 50), ("small", "bot", 9)]
    rows += [("wronged", "honest", 10), ("paid", "bot", 1), ("paid", "honest", 40)]
    guilt = guilt_of(rows)
    flagged = np.repeat([True, True, False, True, True, True, False], [row[2] for row in rows])
    result = guilt.grade(flagged, {"held", "small", "wronged"})
    assert (result.guilty_held, result.innocent_held, result.borderline_held) == (1, 1, 1)
    assert (result.guilty_missed, result.wrongly_held) == (["missed"], ["wronged"])
    assert (guilt.innocent_cost, result.innocent_money_taken) == (50, 0.2)

    ranked = {"publisher_id": ["small", "held", "wronged", "paid"], "score": [9.0, 3, 2, 1]}
    ranking = guilt.ranking(pl.DataFrame({**ranked, "plain_sum": [9.0, 2, 3, 1]}))
    assert (ranking.forest, ranking.plain_sum, ranking.chance) == (0.75, 0.5, 0.5)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), max_size=20))
def test_average_precision_matches_scikit_learn_with_ties(rows):
    wanted, scores = zip((True, 2), *rows, strict=True)
    expected = average_precision_score(wanted, scores)
    assert average_precision(pl.Series(wanted), pl.Series(scores)) == pytest.approx(expected)


@pytest.mark.parametrize(("label", "complaint"), [("rival", "holds no `rival`"), ("ok", "`ok` is honest")])
def test_only_fraud_that_is_there_can_pass_through(label, complaint):
    with pytest.raises(UsageError, match=f"--passing.*{complaint}"):
        passing_labels({"ok": 9, "bot": 1}, Named(passing=[label]))


def test_time_to_detect_is_the_median_over_attacks_in_any_row_order():
    second = np.array([0, 10, 5000, 5020, 9000, 9090, 20_000])[::-1]
    result = grade(["bot"] * 7, [0, 1, 0, 1, 0, 1, 0][::-1], times_us=second * SECOND)
    assert result.labels["bot"].seconds_to_detect == 20


@pytest.mark.parametrize(
    "labels",
    [[0, 0, 1], np.array([0.0, 0.0, 1.0]), np.array([False, False, True]), pl.Series(["ok", "ok", "bot"])],
)
def test_labels_may_be_of_any_usual_type(labels):
    result = grade(labels, np.array([False, True, True]))
    assert (result.precision, result.recall, result.fraud_cost) == (0.5, 1, None)


def test_nothing_defines_no_figure():
    assert grade([], []).recall is None
    result = grade(["honest", None], [False, True])
    assert (result.precision, result.mean_recall, result.honest_share_flagged) == (None, None, 0)


@pytest.mark.parametrize("flagged", [[True], [0.2, 0.9], ["valid", "invalid"]])
def test_flags_that_are_not_one_truth_value_a_click_are_refused(flagged):
    with pytest.raises(UsageError, match="flagged"):
        grade(["honest", "bot"], flagged)


def sides(labels, column="label", **named):
    """Labels come most frequent first; the answer has a letter for each."""
    counts = {label: 100 - place for place, label in enumerate(labels.split())}
    found = sides_of(counts, Named(**named), column)
    return "".join(found[label][0] for label in counts)


@pytest.mark.parametrize(
    ("labels", "column", "named", "expected"),
    [
        ("0 1", "label", {}, "hf"),
        ("true false", "isFraud", {}, "fh"),
        ("1 0", "is_valid", {}, "hf"),
        ("yes no", "not_bot", {}, "hf"),
        ("0 1 (blank)", "meta.is_bot", {}, "hfn"),
        ("normal bots click-farm duplicate", "kind", {}, "hffn"),
        ("non-fraud fraud", "kind", {}, "hf"),
        ("human human_paced_bot non_human", "kind", {}, "hff"),
        ("legit mimic", "kind", {}, "hf"),
        ("legit_home legit_office mimic", "kind", {}, "hhf"),
        ("honest carrier_nat slow_ramp redelivery", "label", {}, "hhfn"),
        ("honest honest:carrier_nat fraud:competitor neutral:redelivery", "label", {}, "hhfn"),
        ("honest:flood_warning fraud:normal_pace neutral:bot human:farm", "label", {}, "hfnf"),
        ("honest promotion paid_to_click double_click", "label", {}, "hhfn"),
        ("organic promotion", "kind", {"honest": ["organic"]}, "hf"),
        ("organic campus mimic", "kind", {"honest": ["Campus"]}, "hhf"),
        ("a b c", "kind", {"honest": ["a,b"]}, "hhf"),
        ("a b c", "kind", {"fraud": ["a"], "neutral": ["c"]}, "fhn"),
        ("(blank) bot", "kind", {"honest": [""]}, "hf"),
        ("(blank) bot", "kind", {"fraud": ["bot"]}, "hf"),
        ("ok duplicate", "kind", {"fraud": ["duplicate"]}, "hf"),
        ("1 0", "is_fraud", {"honest": [1]}, "hf"),
    ],
)
def test_sides(labels, column, named, expected):
    assert sides(labels, column, **named) == expected


@pytest.mark.parametrize(
    ("labels", "column", "named", "complaint"),
    [
        ("1 0", "label", {}, "cannot tell"),
        ("0 1", "is_attributed", {}, "cannot tell"),
        ("1 -1", "label", {}, "cannot tell"),
        ("0 1 2", "label", {}, "cannot tell"),
        ("normal campus bot", "kind", {}, r"campus \(99\).*--honest campus"),
        ("(blank) bot", "kind", {}, r"\(blank\)"),
        ("legit_a legit_b legit_flood", "kind", {}, "legit_flood"),
        ("a b c", "kind", {"honest": ["a"], "fraud": ["b"]}, r"c \(98\)"),
        ("a b", "kind", {"honest": ["z"]}, "holds no `z`"),
        ("a b", "kind", {"honest": ["a"], "fraud": ["a"]}, "both"),
    ],
)
def test_a_doubt_is_asked_about(labels, column, named, complaint):
    with pytest.raises(UsageError, match=complaint):
        sides(labels, column, **named)


@given(st.lists(st.tuples(st.integers(0, 30), st.none() | st.integers(0, 3)), min_size=1, max_size=40))
def test_recent_counts_match_counting_one_by_one(clicks):
    clicks.sort(key=lambda click: click[0])
    expected = [
        sum(who is not None and other == who and then > now - 10 for then, other in clicks[: row + 1])
        for row, (now, who) in enumerate(clicks)
    ]
    times, ids = zip(*clicks, strict=True)
    assert baselines.recent_counts(pl.Series(ids, dtype=pl.UInt64), np.array(times), 10).tolist() == expected


def test_the_plain_sum_wrongs_as_many_honest_clicks_as_the_forests():
    sums = np.array([1, 2, 3, 9, 2.5, 1.5, 0], np.float32)
    honest, invalid, suspicious = (np.isin(np.arange(7), rows) for rows in ([0, 1, 2], [6], [0, 3]))
    assert np.flatnonzero(baselines.plain_sum(sums, invalid, suspicious, honest)).tolist() == [2, 3, 4, 6]


def test_baselines_lose_a_placeholder_but_keep_a_bot_that_changes_address():
    clicks = pl.DataFrame({"device_id": [1] * 200 + [2] * 200, "ip": range(400)})
    kept = baselines.without_placeholders(clicks, np.arange(400) < 200)
    assert kept["device_id"].to_list() == [None] * 200 + [2] * 200
