"""Detection figures on simulated traffic, with default settings, as Markdown.

    python scripts/bench_detection.py [--seeds 1000 1001 ...]

Each scenario runs once per seed. Honest clicks voided only as double clicks or repeats count on neither side.
"""

import argparse

import polars as pl

from detector.api import new_engine
from detector.settings import load_settings
from detector.simulation import ATTACKS, CLOSE_CALLS, HONEST, as_batch, simulate

MIXED = {"hours": 12, "rate": 14}
CLOSE = {**MIXED, "attacks": "close_calls", "lookalikes": "all"}
SCENARIOS = {
    "attacks": (MIXED, {}),
    "attacks, rules off": (MIXED, {"rules.enabled": False}),
    "attacks, 1 click a second": ({"hours": 24, "rate": 1}, {}),
    "attacks from the first click": ({"hours": 6, "rate": 14, "from_start": "standard"}, {}),
    "close calls, sensitivity 0.7": (CLOSE, {"forest.sensitivity": 0.7}),
    "close calls": (CLOSE, {}),
    "close calls, sensitivity 1.5": (CLOSE, {"forest.sensitivity": 1.5}),
    "close calls, sensitivity 2": (CLOSE, {"forest.sensitivity": 2}),
    "48 clean hours": ({"hours": 48, "rate": 4, "attacks": "none"}, {}),
}
label, flagged = pl.col("label"), pl.col("flagged")


def run(seed: int, traffic: dict, settings: dict) -> pl.DataFrame:
    engine, parts = new_engine(load_settings(None, settings)), []
    for frame in simulate(seed=seed, **traffic):
        verdicts = engine.process(as_batch(frame).frame)
        parts.append(frame.select("label", flagged=verdicts.verdict > 0, unbillable=verdicts.unbillable))
    return pl.concat(parts).filter(~(label.is_in(HONEST) & pl.col("unbillable"))).with_columns(seed=seed)


def shares(clicks: pl.DataFrame, labels: tuple[str, ...]) -> dict[str, float]:
    """Each label's flagged share, as the mean over seeds."""
    by_seed = clicks.filter(label.is_in(labels)).group_by("label", "seed").agg(flagged.mean())
    return dict(by_seed.group_by("label").agg(flagged.mean()).sort("label").rows())


def quarters(clicks: pl.DataFrame) -> str:
    quarter = (4 * pl.int_range(pl.len()) // pl.len()).over("seed")
    found = clicks.group_by(quarter=quarter).agg(flagged.mean()).sort("quarter")["flagged"]
    return ", ".join(f"{share:.3%}" for share in found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(1000, 1005))
    seeds, notes = parser.parse_args().seeds, []
    print("| scenario | mean recall | lowest kind | honest flagged (worst seed) | worst look-alike |")
    print("| --- | --- | --- | --- | --- |")
    for name, (traffic, settings) in SCENARIOS.items():
        clicks = pl.concat(run(seed, traffic, settings) for seed in seeds)
        recalls, alike = shares(clicks, ATTACKS + CLOSE_CALLS), shares(clicks, HONEST[1:])
        honest = clicks.filter(label.is_in(HONEST))
        wronged = honest.group_by("seed").agg(flagged.mean())["flagged"]
        lowest, worst = min(recalls, key=recalls.get, default=None), max(alike, key=alike.get)
        caught = (
            f"{sum(recalls.values()) / len(recalls):.2f} | {recalls[lowest]:.2f} `{lowest}`"
            if recalls
            else "|"
        )
        spared = f"{wronged.mean():.3%} ({wronged.max():.3%}) | {alike[worst]:.2%} `{worst}`"
        print(f"| {name} | {caught} | {spared} |")
        if recalls:
            notes.append(
                f"{name}: " + ", ".join(f"`{kind}` {recall:.2f}" for kind, recall in recalls.items())
            )
        if "loyal_audience" in alike:
            notes.append(f"{name}, loyal audience flagged: {alike['loyal_audience']:.2%}")
        if name == "attacks":
            notes.append(f"a flood, by quarter: {quarters(clicks.filter(label='flood'))}")
        if not recalls:
            notes.append(f"{name}, by quarter: {quarters(honest)}")
    print("", *(f"- {note}" for note in notes), sep="\n")


if __name__ == "__main__":
    main()
