"""Detection figures on simulated traffic, with default settings, as Markdown.

    python scripts/bench_detection.py [--tables market basic] [--seeds 101 102 ...] [--only day]

Each scenario runs once per seed, and is graded as `detector evaluate` grades it. Shares are means over the
seeds, and counts of publishers are totals. Seeds from 101 up are kept for this: tune on others.
"""

import argparse
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import fmean

from detector.api import new_engine
from detector.evaluation import Grade
from detector.evaluation.evaluation import Evaluation, evaluate
from detector.evaluation.labelling import GUILTY, Labelling
from detector.settings import load_settings
from detector.simulation import as_batch, as_conversions, simulate, simulate_market

SEEDS = range(101, 106)
PASSES = {"live": "live", "detector": "reviewed"}
BATCH_ROWS = 50_000


@dataclass(frozen=True)
class Scenario:
    traffic: dict
    settings: dict = field(default_factory=dict)
    conversions: bool = True
    by_kind: bool = False
    """Whether it has a column in the table of kinds."""


DAY = {"hours": 24, "rate": 8}
MIXED = {"hours": 12, "rate": 14}
CLOSE = {**MIXED, "attacks": "close_calls", "lookalikes": "all"}
TABLES = {
    "market": {
        "day": Scenario(DAY, by_kind=True),
        "day without conversions": Scenario(DAY, conversions=False, by_kind=True),
        "week": Scenario({"hours": 168, "rate": 2}, by_kind=True),
        "month without fraud": Scenario({"hours": 720, "rate": 0.5, "attacks": "none"}, by_kind=True),
    },
    "basic": {
        "attacks": Scenario(MIXED, by_kind=True),
        "attacks, rules off": Scenario(MIXED, {"rules.enabled": False}),
        "attacks, 1 click a second": Scenario({"hours": 24, "rate": 1}),
        "attacks from the first click": Scenario({"hours": 6, "rate": 14, "from_start": "standard"}),
        "close calls, sensitivity 0.7": Scenario(CLOSE, {"forest.sensitivity": 0.7}),
        "close calls": Scenario(CLOSE, by_kind=True),
        "close calls, sensitivity 1.5": Scenario(CLOSE, {"forest.sensitivity": 1.5}),
        "close calls, sensitivity 2": Scenario(CLOSE, {"forest.sensitivity": 2}),
        "48 clean hours": Scenario({"hours": 48, "rate": 4, "attacks": "none"}),
    },
}
Results = dict[str, list[Evaluation]]


def run(table: str, scenario: Scenario, seed: int) -> Evaluation:
    engine = new_engine(load_settings(None, scenario.settings))
    if table == "basic":
        return evaluate(engine, map(as_batch, simulate(seed=seed, **scenario.traffic)), [], Labelling())[0]
    clicks, conversions = simulate_market(seed=seed, **scenario.traffic)
    won = [as_conversions(conversions)] if scenario.conversions else []
    batches = map(as_batch, clicks.iter_slices(BATCH_ROWS))
    return evaluate(engine, batches, won, Labelling(guilty_column=GUILTY))[0]


def summed(values: Iterable[float | None], form: str, how: Callable = fmean) -> str:
    known = [value for value in values if value is not None]
    return format(how(known), form) if known else ""


def with_worst(shares: list[float | None]) -> str:
    return f"{summed(shares, '.3%')} ({summed(shares, '.3%', max)})"


def kinds(grades: list[Grade], side: str) -> dict[str, float]:
    """Each kind's flagged share, as the mean over the seeds that have it."""
    labels = [each for grade in grades for each in grade.labels.values() if each.side == side and each.clicks]
    names = sorted({each.label for each in labels})
    return {name: fmean(each.share_flagged for each in labels if each.label == name) for name in names}


def extreme(grades: list[Grade], side: str) -> str:
    """The fraud that is caught least, or the honest kind that is flagged most."""
    shares = kinds(grades, side)
    pick, form = (min, ".2f") if side == "fraud" else (max, ".2%")
    name = pick(shares, key=shares.get, default=None)
    return f"{shares[name]:{form}} `{name}`" if name else ""


def market_row(runs: list[Evaluation], method: str) -> dict[str, str]:
    grades, publishers = [run.methods[method] for run in runs], [run.publishers for run in runs]
    holds, guilty = [each.methods[method] for each in publishers], sum(each.guilty for each in publishers)
    innocent = sum(each.innocent for each in publishers)
    return {
        "mean recall": summed((grade.mean_recall for grade in grades), ".2f"),
        "fraud money caught": summed((grade.fraud_money_caught for grade in grades), ".1%"),
        "guilty held": f"{sum(each.guilty_held for each in holds):,} of {guilty:,}" if guilty else "",
        "innocent held": f"{sum(each.innocent_held for each in holds):,} of {innocent:,}",
        "honest money taken (worst seed)": with_worst([grade.honest_money_taken for grade in grades]),
        "innocent publishers' money taken": summed((each.innocent_money_taken for each in holds), ".3%"),
        "worst honest kind": extreme(grades, "honest"),
    }


def basic_row(runs: list[Evaluation], method: str) -> dict[str, str]:
    grades = [run.methods[method] for run in runs]
    return {
        "mean recall": summed((grade.mean_recall for grade in grades), ".2f"),
        "lowest kind": extreme(grades, "fraud"),
        "honest flagged (worst seed)": with_worst([grade.honest_share_flagged for grade in grades]),
        "worst honest kind": extreme(grades, "honest"),
    }


def ranking_rows(results: Results) -> list[dict[str, str]]:
    return [
        {"average precision": name}
        | {
            way.replace("_", " "): summed((getattr(each, way) for each in rankings), ".2f")
            for way in ("forest", "plain_sum", "chance")
        }
        for name, runs in results.items()
        if (rankings := [run.publishers.ranking for run in runs if run.publishers.ranking])
    ]


def kind_rows(results: Results, side: str) -> list[dict[str, str]]:
    title, form = ("recall", ".2f") if side == "fraud" else ("called fraud", ".2%")
    columns = {
        f"{name}, {shown}": shares
        for name, runs in results.items()
        for method, shown in PASSES.items()
        if (shares := kinds([run.methods[method] for run in runs], side))
    }
    return [
        {title: f"`{kind}`"} | {name: summed([shares.get(kind)], form) for name, shares in columns.items()}
        for kind in sorted(set().union(*columns.values()))
    ]


def print_table(rows: list[dict[str, str]]) -> None:
    if rows:
        for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
            print(f"| {' | '.join(cells)} |")
        print(flush=True)


def print_results(table: str, results: Results) -> None:
    row = market_row if table == "market" else basic_row
    print_table(
        [
            {table: name, "pass": shown} | row(runs, method)
            for name, runs in results.items()
            for method, shown in PASSES.items()
        ]
    )
    if table == "market":
        print_table(ranking_rows(results))
    for side in ("fraud", "honest"):
        print_table(
            kind_rows({name: runs for name, runs in results.items() if TABLES[table][name].by_kind}, side)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS, metavar="N")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    names = [name for scenarios in TABLES.values() for name in scenarios]
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="SCENARIO")
    options = parser.parse_args()
    chosen = {table: [name for name in TABLES[table] if name in options.only] for table in options.tables}
    if not any(chosen.values()):
        parser.error("--only names no scenario of these tables")
    print(f"Seeds: {', '.join(map(str, options.seeds))}.\n")
    for table, scenarios in chosen.items():
        results: Results = {name: [] for name in scenarios}
        for name in scenarios:
            for seed in options.seeds:
                print(f"{table}: {name}, seed {seed}", file=sys.stderr)
                results[name].append(run(table, TABLES[table][name], seed))
        print_results(table, results)


if __name__ == "__main__":
    main()
