import re
import shlex
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from detector.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def table(name):
    costs = pl.col("^.*_cost$").cast(pl.Decimal(20, 6))
    return pl.read_csv(name, infer_schema=False).with_columns(costs)


@pytest.mark.cluster
def test_the_month_goes_as_its_page_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values, statements = {}, []
    for command in re.findall(r"(?m)^detector (.*)", (ROOT / "docs/month.md").read_text()):
        result = CliRunner().invoke(app, [values.get(word, word) for word in shlex.split(command)])
        assert result.exit_code == 0, (command, result.output, result.exception)
        if "november.html" in command:
            statements.append(table("november-publishers.csv"))
            values["STATEMENT"] = re.search(r"Statement (\S+)", result.output)[1]
        if statements and "PUBLISHER" not in values:
            held = statements[0].filter(advice="hold").row(0, named=True)
            values["PUBLISHER"], values["FINDING"] = held["publisher_id"], held["findings"].split()[0]
            values["CLICK"] = table(f"november/{held['publisher_id']}-deducted.csv")["click_id"][0]

    first, paid = statements
    assert paid["net_cost"].sum() - first["net_cost"].sum() == paid["adjusted_cost"].sum() > Decimal(0)
    assert table("november-ivt.csv")["total_net_cost"].sum() == paid["net_cost"].sum()
    assert table("as-paid-publishers.csv").equals(paid)
