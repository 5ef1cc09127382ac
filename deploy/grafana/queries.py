"""PromQL for the dashboard: always within one consumer group, and across its workers."""

FLAGGED = 'verdict=~"invalid|suspicious"'
JUDGED = 'verdict=~"valid|invalid|suspicious"'


def series(name: str, *matchers: str) -> str:
    selector = ", ".join(['consumer_group=~"$consumer_group"', *matchers])
    return f"detector_{name}{{{selector}}}"


def rate(name: str, *matchers: str, by: str = "", over: str = "$__rate_interval") -> str:
    """Per second, summed over workers."""
    return f"sum{f' by ({by}) ' if by else ''}(rate({series(name, *matchers)}[{over}]))"


def increase(name: str, *matchers: str, over: str = "$__range") -> str:
    return f"sum(increase({series(name, *matchers)}[{over}]))"


def fraud_share(over: str) -> str:
    flagged, repeats = rate("clicks_total", FLAGGED, over=over), rate("unbillable_clicks_total", over=over)
    return f"({flagged} - {repeats}) / {rate('clicks_total', JUDGED, over=over)}"


def quantile(share: float, name: str) -> str:
    return f"histogram_quantile({share}, {rate(f'{name}_bucket', by='le')})"


def reviewed(name: str, *matchers: str, by: str = "") -> str:
    """A gauge of the latest review, which two workers may show at once during a takeover."""
    return f"max{f' by ({by}) ' if by else ''}({series(f'review_{name}', *matchers)})"


def top_publishers(name: str) -> str:
    return f"sort_desc(topk(10, sum by (publisher) ({series(name)})))"
