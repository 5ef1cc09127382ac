import base64
import re
import shutil
from functools import partial

import polars as pl
import pytest

from detector.errors import UsageError
from detector.report.summary import new_console, print_summary
from tests.judged import MINUTE_US, START_US

HOSTILE = "</script><img src=x onerror=document.title='owned'>{{7*7}}\"'\u202e"


def traffic():
    honest = [{"publisher_id": f"site{n % 12}", "cost": 0.1 * (n % 12), "score": 0.1} for n in range(240)]
    bots = [
        {
            "verdict": "suspicious",
            "score": 0.9,
            "cost": 1.0,
            "timestamp": START_US + n * MINUTE_US,
            "publisher_id": "farm" if n % 3 else "rival-site",
            "click_id": f"k{n}_198.51.100.{n % 10}",
            "ip": f"198.51.100.{n % 10}",
            "device_id": f"device-{n % 10}-secret",
            "campaign_id": "shoes" if n % 3 else "rival-campaign",
        }
        for n in range(65)
    ]
    return honest + bots


def with_embedded_csv(page):
    return page + base64.b64decode(re.search(r'base64,([^"]*)', page)[1]).decode()


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Open a page from a file. It may fetch nothing and log no error."""
    tab, troubles = browser.new_page(), []
    tab.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))
    tab.on("console", lambda message: troubles.append(message.text))
    tab.on("pageerror", troubles.append)

    def show(html, width=1280):
        (path := tmp_path / "report.html").write_text(html, encoding="utf-8")
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(path.as_uri())
        return tab

    yield show
    tab.close()
    assert troubles == []


def test_the_first_screen_says_whom_to_hold_and_why(show, gather, render):
    tab = show(render(gather(traffic())))
    assert tab.inner_text("h1") == "Hold payment on 2 publishers"
    assert tab.inner_text(".lead").startswith("65.00 of 197.00 (33.0%) is deducted as fraud. These")
    assert tab.inner_text(".warning").startswith("Unreviewed")
    first = tab.locator(".holds > li").first
    assert re.search(r"(?s)farm.*43\.00.*212 clicks; 1 is typical", first.inner_text())
    assert first.bounding_box()["y"] < 400


def test_tables_sort_filter_unfold_and_download(show, gather, render):
    tab = show(render(gather(traffic())))
    names = tab.locator("#publishers tbody tr:visible th")
    net_cost = tab.locator("#publishers button", has_text="Net").first
    net_cost.click()
    assert names.all_inner_texts()[:3] == ["site11", "site10", "site9"]
    net_cost.click()
    assert names.all_inner_texts()[-1] == "site11"
    tab.fill("#publishers input", "FAR")
    assert names.all_inner_texts() == ["farm"]

    assert tab.locator("#incidents tbody:visible").count() == 8
    tab.click("text=Show all 10")
    for _ in range(2):
        tab.click("#incidents button:text('Culprit')")
    assert tab.locator("#incidents tbody:visible").count() == 10
    assert tab.locator("#incidents tbody").first.text_content().count("device-9-secret") == 6

    with tab.expect_download() as download:
        tab.click("text=Download CSV")
    assert len(download.value.path().read_text().splitlines()) == 15


@pytest.mark.parametrize("reviewed", [False, True])
def test_hostile_text_stays_text_and_fits_a_phone(show, gather, review, render, reviewed):
    fields = dict.fromkeys(("publisher_id", "click_id", "ip", "device_id", "campaign_id", "code"), HOSTILE)
    clicks = [{**fields, "verdict": "invalid", "cost": 1e11}] * 20
    clicks += [{**clicks[0], "code": "denied_publisher", "finding": f"publisher:{HOSTILE}"}] * 20
    clicks.append({"publisher_id": "W" * 5000, "finding": f"address:{HOSTILE}", "campaign_id": "W" * 5000})
    gathering = partial(review, shared=["campaign_id"]) if reviewed else gather
    data = gathering(clicks, settings={"output.currency": HOSTILE})
    data.add_rejections(pl.Series([HOSTILE]), pl.Series([HOSTILE]))
    tab = show(render(data, HOSTILE), width=340)
    assert tab.locator("img").count() == 0
    assert tab.inner_text(".holds h3").startswith("</script><img src=x")
    assert "\u202e" not in tab.content()
    assert tab.evaluate("document.documentElement.scrollWidth") == 340


def test_the_page_stays_under_three_megabytes_at_its_worst(gather, review, render):
    def long(number):
        return f"{number:04}" + '"' * 300

    fields = ("click_id", "ip", "device_id", "campaign_id")
    clicks = [{"publisher_id": long(n), "cost": 1e9} for n in range(700)]
    clicks += [
        {**dict.fromkeys(fields, long(n % 120)), "publisher_id": long(n % 60), "verdict": "suspicious"}
        for n in range(1200)
    ]
    page = render(gather(clicks))
    assert "200 more, in the CSV" in page
    assert "the largest 100 of 120" in page
    assert len(page.encode()) < 2_600_000
    clicks[700:] = [{**click, "finding": f"address:{click['ip']}"} for click in clicks[700:]]
    page = render(review(clicks, shared=fields * 2))
    assert "the largest 100 of 120" in page
    assert len(page.encode()) < 2_600_000


def test_a_publishers_page_holds_nothing_of_others_and_no_address_or_device(gather, render):
    others = [
        {"entity": "subnet:198.51.100.0/24"},
        {
            "entity": "address:2001:db8:77:88::/64",
            "ip": "2001:db8:77:88::99",
            "click_id": "2001:DB8:77:88::99",
        },
        {"entity": "device:~192.0.2.55+a1b2c3", "ip": "192.0.2.55"},
        {"ip": "90817", "device_id": "44551", "click_id": "90817+44551+k"},
    ]
    clicks = traffic() + [{**each, "publisher_id": "farm", "verdict": "invalid"} for each in others]
    data = gather(clicks, publisher="farm")
    data.add_rejections(pl.Series(["rival.csv:1"]), pl.Series(["rival row"]))
    page = with_embedded_csv(render(data, "rival.csv"))
    assert "47 of your 47 clicks" in page
    assert "(198.51.*.*)" in page
    assert "shoes" in page
    for secret in ("rival", "site1", "198.51.100", "-secret", "77:88", "192.0.2", "90817", "44551", '"hold"'):
        assert secret not in page


def reviewed_traffic():
    """A ring of two, a bot that passes through three, and a crowd whose live flags are lifted."""
    ring = [
        {"publisher_id": name, "finding": f"publisher:{name}", "campaign_id": "shoes", "cost": cost}
        for name, cost in (("farm", 2.0), ("partner", 1.0))
    ]
    passing = [
        {"publisher_id": name, "finding": "address:198.51.100.7", "campaign_id": f"for-{name}", "cost": 0.5}
        for name in ("blog", "farm", "site1")
    ]
    crowd = {"publisher_id": "town", "verdict": "suspicious", "entity": "subnet:192.0.2.0/24", "cost": 1.0}
    return [{**click, "ip": "198.51.100.7"} for click in [*ring, *passing, crowd] * 20]


def test_a_reviewed_page_gives_findings_and_accuses_nobody_who_was_cleared(show, review, render):
    tab = show(render(review(reviewed_traffic(), shared=["campaign_id"])))
    assert tab.inner_text("h1") == "Hold payment on 2 publishers"
    assert re.search(r"(?s)farm.*40\.00 of 50\.00.*ring of 2.*44 would be", tab.inner_text(".holds > li"))
    farm, passing, _ = tab.locator("#findings tbody").all_text_contents()
    assert re.search(r"(?s)publisher blamed.*They share.*shoes.*In a ring with.*partner", farm)
    assert re.search(r"(?s)198\.51\.100\.7.*passed through.*30\.00.*Came through.*blog", passing)
    assert tab.locator("#incidents, .warning").count() == 0
    assert "192.0.2" not in tab.content()
    assert re.match(r"town\s+pay", tab.inner_text("#publishers tbody tr:has-text('town')"))


def test_a_finding_about_a_publisher_that_is_not_blamed_says_just_that(review, render, capsys):
    data = review(reviewed_traffic())
    own = data.views.findings[0]
    own.publishers["farm"].blamed = False
    print_summary(new_console(), data, [])
    assert re.search("publisher:farm .* deducted, but the publisher is not blamed", capsys.readouterr().out)
    assert re.search(r"farm</bdi></th>\s*<td><span class=\"tag\">not blamed<", render(data))


def test_a_publishers_page_has_only_its_own_part_of_each_finding(review, render):
    data = review(reviewed_traffic(), publisher="farm", shared=["campaign_id", "ip"])
    assert [(each.clicks, each.cost) for each in data.views.findings] == [(20, 40.0), (20, 10.0)]
    page = with_embedded_csv(render(data))
    assert "not held against you" in page
    assert "shoes" in page
    assert not re.search(r'partner|blog|site1|town|198\.51\.100|"hold"|publisher blamed', page)


def test_an_unknown_publisher_is_refused(gather, render):
    with pytest.raises(UsageError, match="--publisher nobody: no click"):
        render(gather(traffic(), publisher="nobody"))


def test_hidden_fields_are_hidden_on_the_page(gather, render):
    settings = {"output.drop_fields": "ip", "output.hash_fields": "device_id,publisher_id"}
    page = with_embedded_csv(render(gather(traffic(), settings={**settings, "output.hash_key": "k" * 16})))
    assert "Hold payment on 2 publishers" in page
    assert not re.search(r"198\.51|-secret|farm|site1", page)


@pytest.mark.parametrize(
    ("clicks", "headline"),
    [
        ([], "No clicks to report on"),
        ([{"publisher_id": "p"}], "payment needs holding"),
        ([{"verdict": "invalid"}], "1 click flagged as fraud"),
    ],
)
def test_thin_input_gets_a_true_headline(gather, render, clicks, headline):
    assert headline in re.search("<h1>(.*)</h1>", render(gather(clicks)))[1]
