"""What a user agent says: its platform, and whether its browser is out of date."""

import narwhals as nw
import polars as pl

from detector.review.tables import Backend, Lazy

_OUTDATED_SHARE = 0.15
_MOST_AGENTS = 200_000
# The first that matches names the browser's engine and its version.
_VERSIONS = (r"Firefox/(\d+)", r"(?:Chrome|CriOS)/(\d+)", r"Version/(\d+)", r"OS (\d+)_", r"Android (\d+)")


def describe_agents(backend: Backend, clicks: Lazy) -> Lazy:
    """`platform` and `outdated_browsers` for each `agent` but the very rarest."""
    agents = clicks.group_by("agent").agg(nw.len().alias("clicks"), nw.col("agent_text").min())
    table = backend.fetch(agents.top_k(_MOST_AGENTS, by=["clicks", "agent"]))
    text = pl.col("agent_text")
    apple, android = text.str.contains("iPhone|iPad|iOS|CFNetwork"), text.str.contains("Android")
    in_app = text.str.contains(r"; wv\)") | ~text.str.contains("Safari/|Firefox/")
    # Unknown; Android and iOS, each in a browser and in an app; desktop; other.
    platform = (
        pl.when(text.is_null()).then(0)
        .when(android).then(1 + in_app)
        .when(apple).then(3 + in_app)
        .when(text.str.contains("Windows|Macintosh|X11|CrOS")).then(5)
        .otherwise(6)
    )  # fmt: skip
    versions = [text.str.extract(pattern).cast(pl.Int64, strict=False) for pattern in _VERSIONS]
    browser = pl.coalesce(pl.when(each.is_not_null()).then(number) for number, each in enumerate(versions))
    table = table.with_columns(
        platform=platform.cast(pl.Int64), browser=browser, version=pl.coalesce(versions)
    ).sort("version")
    # Age is a rank among the browser's users, so no list of releases has to be kept up to date.
    kind = ["platform", "browser"]
    as_old = pl.col("clicks").cum_sum().over(kind) / pl.col("clicks").sum().over(kind)
    table = table.with_columns(as_old=as_old)
    outdated = pl.col("as_old").max().over(*kind, "version") <= _OUTDATED_SHARE
    return backend.send(
        table.select("agent", "platform", outdated_browsers=outdated & pl.col("version").is_not_null())
    )
