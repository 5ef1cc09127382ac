"""Answers for people. Users' text goes in as `Text`, which Rich never reads as markup."""

from collections.abc import Iterator, Sequence

from rich.console import Console, RenderableType
from rich.text import Text

from detector.archive.reviewed import ALLOWED, LIFTED, OVERTURNED
from detector.disputes.answers import Answer
from detector.report.summary import plain_table, print_sections
from detector.report.wording import counted, escaped, meaning, money, percent, publisher_name, short
from detector.units import MICROS

Section = Iterator[RenderableType]

_MOST_ROWS = 10
_MOST_DAYS = 14
_BAR_WIDTH = 20
_CATEGORIES = {None: "paid", "unbillable": "unbillable", "givt": "GIVT", "sivt": "SIVT"}
_EXCUSES = {
    LIFTED: "The review did not bear the live flag out",
    ALLOWED: "It is on an allow list",
    OVERTURNED: "Its verdict was overturned",
}
_NOUNS = {
    "publisher_id": "publisher",
    "placement_id": "placement",
    "campaign_id": "campaign",
    "device_id": "device",
    "ip": "address",
    "user_agent": "user agent",
}


class Printer:
    def __init__(self, console: Console, currency: str) -> None:
        self._console, self._currency = console, currency

    def answer(self, answer: Answer) -> None:
        own = {"click": self._click, "publisher": self._publisher, "finding": self._finding}
        print_sections(self._console, *own.get(answer["type"], self._source)(answer))

    def log(self, decisions: Sequence[Answer]) -> None:
        print_sections(
            self._console,
            self._decisions(decisions) if decisions else iter([Text("Nothing has been overturned.")]),
        )

    def _click(self, click: Answer) -> list[Section]:
        def verdict() -> Section:
            standing = (
                "is paid" if click["category"] is None else f"is not paid: {_CATEGORIES[click['category']]}"
            )
            yield Text(f"Click {short(click['id'])} {standing}", "bold")
            if click["category"] and any(each["in_force"] for each in click["decisions"]):
                yield Text(
                    "  It has been overturned since, which the next review of its period applies.", "yellow"
                )
            if click["reason"]:
                yield Text(f"  {_why(click['reason'])}.")
            yield Text(
                f"  By statement {click['statement']}."
                if click["statement"]
                else "  No review has billed it yet, so this is the live verdict."
            )

        def live() -> Section:
            said = click["live"]
            score = "no score" if said["score"] is None else f"a score of {said['score']:.2f}"
            yield Text(f"The live pass called it {said['verdict']}, with {score}", "bold")
            for why in said["reasons"]:
                yield Text.assemble(
                    f"  {short(why['text'], 240)}  ", (f"{short(why['code'])} {short(why['entity'])}", "dim")
                )

        def fields() -> Section:
            table = plain_table("", "")
            table.show_header = False
            facts = {
                "time": _time(click["timestamp"]),
                "impression": click["impression_time"] and _time(click["impression_time"]),
                **{noun: click[field] for field, noun in _NOUNS.items()},
                **{field: click[field] for field in ("country", "referrer")},
                "cost": None if click["cost"] is None else self._money(click["cost"]),
                "converted": ", ".join(_time(each["timestamp"]) for each in click["conversions"][:_MOST_ROWS])
                or "no",
                "record": f"{click['record']}, from {click['source']}",
            }
            for name, text in facts.items():
                if text:
                    table.add_row(Text(name, "dim"), Text(short(text, 200)))
            yield Text("The click", "bold")
            yield table

        def copies() -> Section:
            if click["copies"]:
                yield Text("Later records with its id", "bold")
            for each in click["copies"]:
                yield Text(
                    f"  {_time(each['timestamp'])}  {_CATEGORIES[each['category']]}  "
                    f"{escaped(each['record'])}"
                )

        return [
            verdict(),
            self._decisions(click["decisions"]),
            self._findings(click["findings"], None),
            live(),
            fields(),
            copies(),
        ]

    def _source(self, source: Answer) -> list[Section]:
        def company() -> Section:
            for field, commonest in source["commonest"].items():
                own = _NOUNS[field] == source["type"] and len(commonest) == 1
                if commonest and not own:
                    names = (
                        f"{short(each['value'], 120)} ({each['clicks']:,})"
                        for each in commonest[: 1 if field == "user_agent" else 5]
                    )
                    count = source["distinct"][field]
                    noun = _NOUNS[field] + ("" if count == 1 else "es" if field == "ip" else "s")
                    yield Text.assemble((f"{count:,} {noun}", "bold"), f": {', '.join(names)}")
            yield Text.assemble((f"{source['converted_clicks']:,} converted", "bold"))

        return [
            self._overall(source),
            company(),
            self._decisions(source["decisions"]),
            self._findings(source["findings"], 2),
            self._reasons(source["reasons"]),
            self._over_time(source["days"][-_MOST_DAYS:], "day"),
            self._clicks(source["records"], source["clicks"], "The latest"),
        ]

    def _publisher(self, publisher: Answer) -> list[Section]:
        def advice() -> Section:
            for number, each in enumerate(publisher["statements"]):
                blamed, billable, net = (self._amount(each[kind]) for kind in ("blamed", "billable", "net"))
                heading = f"{'Earlier advice' if number else 'Advice'}: {each['advice']}, for {_span(each)}"
                yield Text(heading, "dim" if number else "bold red" if each["advice"] == "hold" else "bold")
                yield Text(f"  Blamed for {blamed} of {billable}; net {net}.")
                yield Text(f"  By statement {each['statement']}, made {_time(each['made'])} UTC.")
                if each["outdated"]:
                    yield Text("  A decision below came after it.", "yellow")

        def placements() -> Section:
            if commonest := [
                each
                for each in publisher["commonest"]["placement_id"]
                if each["fraud_clicks"] and each["value"]
            ]:
                table = plain_table("placement", ">clicks", ">fraud")
                for each in commonest:
                    table.add_row(
                        Text(short(each["value"])),
                        f"{each['clicks']:,}",
                        percent(each["fraud_clicks"], each["clicks"]),
                    )
                yield Text("Where the fraud is", "bold")
                yield table

        return [
            self._overall(publisher),
            advice(),
            self._over_time(publisher["weeks"], "week"),
            self._over_time(publisher["days"][-_MOST_DAYS:], "day"),
            self._decisions(publisher["decisions"]),
            self._findings(publisher["findings"], 2),
            placements(),
            self._reasons(publisher["reasons"]),
        ]

    def _finding(self, finding: Answer) -> list[Section]:
        def case() -> Section:
            yield Text(f"Finding {finding['id']}: {short(finding['subject'])}, {finding['status']}", "bold")
            yield Text(f"  {self._amount(finding)}, {_span(finding)}.")
            yield Text(f"  Raised by statement {finding['statement']}.")
            if finding["replaced_by"]:
                yield Text(f"  The review of another period has raised it as {finding['replaced_by']}.")
            if finding["charged_now"]["clicks"] != finding["clicks"]:
                yield Text(f"  Charged in the latest reviews: {self._amount(finding['charged_now'])}.")

        def evidence() -> Section:
            yield Text("Evidence", "bold")
            for each in finding["evidence"]:
                yield Text.assemble(f"  {short(each['text'], 400)}  ", (short(each["code"]), "dim"))
            for each in finding["shared"]:
                yield Text(
                    f"  {percent(each['clicks'], finding['clicks'])} have the "
                    f"{short(each['field'])} {short(each['value'], 120)}"
                )
            if finding["partners"]:
                yield Text(f"  In a ring with {', '.join(map(publisher_name, finding['partners']))}")

        def publishers() -> Section:
            table = plain_table("publisher", ">clicks", ">cost", "")
            for name, part in list(finding["publishers"].items())[:_MOST_ROWS]:
                blame = "blamed" if part["blamed"] else "deducted, but not blamed"
                table.add_row(
                    Text(publisher_name(name)), f"{part['clicks']:,}", self._money(part["cost"]), blame
                )
            yield table
            if len(finding["publishers"]) > _MOST_ROWS:
                yield Text(f"  and {len(finding['publishers']) - _MOST_ROWS:,} more", "dim")

        clicks = sum(day["clicks"] for day in finding["days"])
        return [
            case(),
            self._decisions(finding["decisions"]),
            evidence(),
            publishers(),
            self._clicks(finding["records"], clicks, "A sample:"),
        ]

    def _overall(self, answer: Answer) -> Section:
        name = short(answer["id"] or "(hidden)")
        yield Text(f"{answer['type'].capitalize()} {name}: {self._amount(answer)}, {_span(answer)}", "bold")
        parts = (
            f"{label} {self._amount({unit: answer[f'{kind}_{unit}'] for unit in ('clicks', 'cost')})}"
            for kind, label in (
                ("sivt", "SIVT"),
                ("givt", "GIVT"),
                ("unbillable", "unbillable"),
                ("net", "net"),
            )
            if answer[f"{kind}_clicks"] or kind == "net"
        )
        yield Text(
            f"  {percent(answer['sivt_clicks'] + answer['givt_clicks'], answer['clicks'])} of its clicks are "
            f"fraud: {'; '.join(parts)}."
        )
        if answer["unreviewed_clicks"]:
            yield Text(
                f"  {answer['unreviewed_clicks']:,} are not yet reviewed, and count by their live verdict.",
                "yellow",
            )

    def _over_time(self, rows: Sequence[Answer], unit: str) -> Section:
        priced = any(row["cost"] for row in rows)
        amounts = (">cost", ">fraud cost", ">net") if priced else (">fraud clicks", ">net")
        table = plain_table("week from" if unit == "week" else unit, ">clicks", *amounts, ">fraud", "", "")
        for row in rows:
            remarks = (
                f"{row[f'{kind}_clicks']:,} {word}"
                for kind, word in (("adjusted", "overturned"), ("unreviewed", "unreviewed"))
                if row[f"{kind}_clicks"]
            )
            costs = row["cost"], row["givt_cost"] + row["sivt_cost"], row["net_cost"]
            fraud = row["givt_clicks"] + row["sivt_clicks"]
            cells = (
                [money(round(cost * MICROS)) for cost in costs]
                if priced
                else [f"{fraud:,}", f"{row['net_clicks']:,}"]
            )
            bar = Text("#" * round(_BAR_WIDTH * row["fraud_share"]), "red")
            table.add_row(
                row[unit],
                f"{row['clicks']:,}",
                *cells,
                percent(fraud, row["clicks"]),
                bar,
                Text(", ".join(remarks), "dim"),
            )
        yield table

    def _findings(self, findings: Sequence[Answer], sentences: int | None) -> Section:
        for each in findings[:_MOST_ROWS]:
            blame = "blamed" if any(part["blamed"] for part in each["publishers"].values()) else "not blamed"
            part = "" if each["part"]["clicks"] == each["clicks"] else f"{each['part']['clicks']:,} of its "
            yield Text.assemble(
                (f"Finding {each['finding_id']}", "bold"),
                f"  {short(each['subject'])}, {blame}, {each['status']}; "
                f"{part}{counted(each['clicks'], 'click')}",
            )
            for evidence in each["evidence"][:sentences]:
                yield Text(f"  {short(evidence['text'], 400)}")
        if len(findings) > _MOST_ROWS:
            yield Text(f"and {len(findings) - _MOST_ROWS:,} more findings", "dim")

    def _reasons(self, reasons: Sequence[Answer]) -> Section:
        if reasons:
            table = plain_table("reason", ">clicks", "")
            for each in reasons:
                table.add_row(Text(short(each["value"])), f"{each['clicks']:,}", Text(_why(each["value"])))
            yield table

    def _decisions(self, decisions: Sequence[Answer]) -> Section:
        for each in decisions:
            what = " ".join(short(text) for text in (each["target"], each["id"], each["subject"]) if text)
            did = f"undid decision {each['undoes']}, on" if each["undoes"] else "overturned"
            undone = " (undone)" * (not each["in_force"] and not each["undoes"])
            yield Text(f"Decision {each['number']}{undone}: {short(each['by'])} {did} {what}", "bold")
            yield Text(f"  {_time(each['time'])} UTC; {self._amount(each)}: {short(each['reason'], 800)}")
            if each["until"] and each["in_force"]:
                yield Text(
                    f"  It is not raised on the same grounds for clicks before {_time(each['until'])} UTC."
                )

    def _clicks(self, clicks: Sequence[Answer], total: int, some: str) -> Section:
        if not clicks:
            return
        fields = [
            field
            for field in ("click_id", "publisher_id", "campaign_id", "ip", "device_id")
            if field == "click_id" or len({each[field] for each in clicks}) > 1
        ]
        rows = [["time (UTC)", "verdict", *(_NOUNS.get(field, "click") for field in fields)]]
        for each in clicks:
            ids = each | {"click_id": each["click_id"] or each["record"]}
            cells = (short(ids[field] or "") for field in fields)
            rows.append([_time(each["timestamp"]), _CATEGORIES[each["category"]], *cells])
        yield Text(
            f"{some} {len(clicks):,} of its {total:,} clicks; --json lists them all"
            if len(clicks) < total
            else "Its clicks",
            "bold",
        )
        # A table would fold long ids, which could then not be copied.
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            yield Text(
                "  " + "  ".join(map(str.ljust, row, widths)).rstrip(), "dim" if row is rows[0] else ""
            )

    def _money(self, cost: float) -> str:
        return money(round(cost * MICROS), self._currency)

    def _amount(self, amounts: Answer) -> str:
        clicks = counted(amounts["clicks"], "click")
        return f"{self._money(amounts['cost'])} ({clicks})" if amounts["cost"] else clicks


def _why(code: str) -> str:
    return _EXCUSES.get(code) or meaning(code)


def _time(text: str) -> str:
    return text.rpartition(".")[0].replace("T", " ")


def _span(answer: Answer) -> str:
    return f"{_time(answer['start'])} to {_time(answer['end'])} UTC"
