"""The pages of the commands in a real browser. Screenshots and PDFs stay in pytest's temporary folder."""

import json
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from support.browser import Tab, chromium
from support.listing import listed
from support.process import program, run

MANY = 10_000
MARKUP = "<img src=x onerror=alert(1)>\"'&amp;<script>alert(2)<\\script>"
HOSTILE = [MARKUP, "w" * 600, "right\u202eleft\x1b[2J"]
SCREENS = {"laptop": (1280, 1600), "phone": (360, 2400)}


def spill(path: str, host: str, number: int) -> str:
    return f"{path}/impala-scratch/{host}/{1:016x}_{2:016x}_{3:016x}_{number:016x}/file"


@pytest.fixture(scope="module")
def tab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Tab]:
    with chromium(tmp_path_factory.mktemp("chromium")) as opened:
        yield opened


def look_at(tab: Tab, page: Path) -> str:
    """Opens it, checks that it fits each screen, and returns the text that is in view."""
    tab.open(page)
    for screen, size in SCREENS.items():
        tab.resize(*size)
        assert tab.value("document.documentElement.scrollWidth") <= size[0]
        tab.resize(size[0], tab.value("document.documentElement.scrollHeight"))
        tab.save("Page.captureScreenshot", page.with_name(f"{page.stem}-{screen}.png"))
    return " ".join(tab.value("document.body.innerText").split())


@pytest.fixture(scope="module", params=["survey", "sweep"])
def written(request: pytest.FixtureRequest, reaper: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """It has ten thousand rows, and the largest things have hostile names."""
    if request.param == "survey":
        words = ["survey", "s3://lake", "--deep"]
        keys = [spill(name, "host", 0) for name in HOSTILE] + [f"w/t{n}/_temporary/f" for n in range(MANY)]
    else:
        words = ["sweep", f"s3a://lake/{MARKUP}", *(f"--dead-host=host-{n}" for n in range(3))]
        hosts = HOSTILE + [f"host-{n % 7}" for n in range(MANY - len(HOSTILE))]
        keys = [spill(MARKUP, host, n) for n, host in enumerate(hosts)] + [f"{MARKUP}/impala-scratch/{MARKUP}"]
    path = tmp_path_factory.mktemp(request.param) / "page.html"
    with listed({key: ((1 << 38) // (n + 1), 1 + n % 400) for n, key in enumerate(keys)}) as env:
        run([reaper, *words, "--html", path], env)
    return path


@pytest.fixture
def page(written: Path, tab: Tab) -> Path:
    """It is open in the tab."""
    tab.open(written)
    return written


def test_it_loads_nothing_and_keys_stay_text(tab, page):
    requests = [event["params"]["request"]["url"] for event in tab.events if "request" in event["params"]]
    assert requests == [page.as_uri()]
    assert [event for event in tab.events if event["method"] == "Log.entryAdded"] == []
    assert tab.value("document.querySelectorAll('script, img, link, [onerror], [src], [href]').length") == 0
    text = tab.value("document.body.innerText")
    assert MARKUP in text and r"right\u{202e}left\u{1b}[2J" in text and "\u202e" not in text


@pytest.mark.parametrize("screen", SCREENS)
def test_it_fits_the_screen_with_totals_first_and_every_row_within_reach(tab, page, screen):
    tab.resize(*SCREENS[screen])
    tab.save("Page.captureScreenshot", page.with_name(f"{screen}.png"))
    tops = tab.value("['.figures', 'figure', 'table'].map(s => document.querySelector(s).getBoundingClientRect().top)")
    assert tops == sorted(tops) and tops[0] < 400
    drawn = "[...document.querySelectorAll('figure')].map(f => [...f.querySelectorAll('.track i')])"
    areas = tab.value(drawn + ".map(bars => Math.max(...bars.map(bar => bar.offsetWidth * bar.offsetHeight)))")
    assert len(areas) >= 3 and min(areas) > 300

    visible = "[...document.querySelectorAll('td.key')].filter(cell => cell.checkVisibility()).length"
    assert tab.value("document.documentElement.scrollHeight") < 12_000
    assert tab.value(visible) < 50 and tab.value("document.querySelectorAll('td.key').length") >= MANY
    tab.value("document.querySelector('.group summary')?.click()")
    before = tab.value(visible)
    tab.value("[...(document.querySelector('.group') ?? document).querySelectorAll('.fold summary')].pop().click()")
    assert tab.value(visible) > before + 400 and tab.value("document.documentElement.scrollWidth") <= SCREENS[screen][0]


def test_it_prints_on_a_few_sheets_and_says_what_is_left_out(tab, page):
    pdf = tab.save("Page.printToPDF", page.with_suffix(".pdf"))
    sheets = run([program("pdftotext"), pdf, "-"], {}).stdout.split("\f")[:-1]
    assert len(sheets) <= 5 and "Size by" in "".join(sheets[:2])
    assert "first 25 of 10,000 rows" in "".join(sheets) or "in 1,428 prefixes" in "".join(sheets)


def test_a_plan_says_what_goes_for_each_host_and_the_others_set_no_scale(tab, reaper, tmp_path):
    keys = {spill("a", f"host-{n % 50}", n): ((1 + n % 50) << 30, 3) for n in range(500)}
    with listed(keys) as env:
        dead = [f"--dead-host=host-{n}" for n in range(3, 43)]
        run([reaper, "sweep", "s3a://lake/a", *dead, "--html", tmp_path / "plan.html"], env)
    text = look_at(tab, tmp_path / "plan.html")
    assert "host-42 430.0 GiB in 10 prefixes, 10 objects; host-dead" in text and "largest 25 of 40" in text
    assert "that daemon is gone" in text and "What is kept, by reason no-evidence" in text
    hosts = "[...[...document.querySelectorAll('figure')].pop().querySelectorAll('li')]"
    drawn = tab.value(hosts + ".map(bar => [...bar.querySelectorAll('.track i')].map(i => i.style.cssText))")
    assert ("100" in drawn[0][0], drawn[-1]) == (True, [])
    assert "38 others 7.2 TiB 60.0 GiB" in text


def test_a_result_differs_from_its_plan_at_a_glance_and_shows_what_failed(tab, reaper, tmp_path):
    hosts = ["host-1", "host-1", "host-2", "locked"]
    keys = {spill("a", host, n): ((9 - n) << 30, 3) for n, host in enumerate(hosts)}
    sweep, colour = (
        [reaper, "sweep", "s3a://lake/a", "--cluster-stopped"],
        "getComputedStyle(document.querySelector('header')).backgroundColor",
    )
    with listed(keys) as env:
        (tmp_path / "plan.json").write_text(run([*sweep, "--json", "--html", "plan.html"], env, cwd=tmp_path).stdout)
    with listed(keys | {spill("a", "late", 9): (1 << 30, 3)}) as env:
        plan = json.loads((tmp_path / "plan.json").read_text())
        # This server dates its keys anew.
        plan["prefixes"] = [{k: v for k, v in one.items() if k != "last_write"} for one in plan["prefixes"]]
        (tmp_path / "plan.json").write_text(json.dumps(plan))
        run([*sweep, "--delete", "--only", "plan.json", "--html", "only.html"], env, 3, tmp_path)
        run([*sweep, "--delete", "--html", "free.html"], env, 3, tmp_path)
    assert "Dry run: nothing was deleted" in look_at(tab, tmp_path / "plan.html")
    of_plan, text = tab.value(colour), look_at(tab, tmp_path / "only.html")
    assert tab.value(colour) != of_plan
    for part in (
        "Freed 24.0 GiB",
        "Planned 30.0 GiB",
        "Failed 6.0 GiB",
        "3 of its 4 prefixes went",
        "not-in-plan 1.0 GiB",
    ):
        assert part in text
    assert (
        "Incomplete cannot delete" in text
        and "by host locked 6.0 GiB in 1 prefix, 1 object; cluster-gone; 1 failed" in text
    )
    assert "held to no plan" in look_at(tab, tmp_path / "free.html")


def test_a_survey_leads_with_the_leak_and_the_next_step_and_names_what_it_did_not_see(tab, reaper, tmp_path):
    keys = {spill(f"c{n % 5}", "host", n): (n << 30, n % 40) for n in range(100)}
    keys |= {f"t/day={n % 10}/{n}.parq": (1, 1) for n in range(1100)} | {"secret/a": (1, 1), "t/_temporary/a": (1, 1)}
    with listed(keys) as env:
        run([reaper, "survey", "s3://lake", "--html", tmp_path / "survey.html"], env, 3)
    text = look_at(tab, tmp_path / "survey.html")
    parts = [
        "Probably leaked",
        "Never deleted by scratch-reaper",
        "Incomplete",
        "judged by a sample",
        "--coordinator HOST",
    ]
    parts += ["Size by root", "may not be listed", "s3://lake/secret/", "sample was a table's", "s3://lake/t/"]
    for part in parts:
        assert part in text
        text = text[text.index(part) :]


def test_the_report_of_several_sites_fits_each_screen_and_charts_only_their_months(tab, reaper, aws, tmp_path):
    dynamo, now = aws.client("dynamodb"), datetime.now(UTC)
    dynamo.create_table(
        TableName="prod",
        BillingMode="PAY_PER_REQUEST",
        KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ["pk", "sk"]],
    )

    def store(partition: str, document: dict) -> None:
        head = {"pk": {"S": partition}, "sk": {"S": "head"}, "v": {"N": "1"}, "revision": {"N": "1"}}
        data = {"B": zlib.compress(json.dumps(document).encode())}
        dynamo.put_item(
            TableName="prod", Item=head | {"saves": {"L": [{"S": "0"}]}, "chunks": {"N": "0"}, "data": data}
        )

    def freed(months: int, reason: str, size: int) -> dict:
        at, amount = (now - timedelta(30 * months)).isoformat(), {"objects": size >> 24, "bytes": size}
        return {"at": at, "reason": reason, "is_dry_run": months == 4, "prefixes": size >> 30, "size": amount}

    sites = {f"{'w' * 39}{n}": {"roots": [{"bucket": "lake", "path": f"{name}/"}]} for n, name in enumerate(HOSTILE)}
    store("default#sites", {"removed": sites})
    for n, name in enumerate(sites, 1):
        months = [freed(m, ["host-dead", "query-ended"][m % 2], (n * (m % 5 + 1)) << 37) for m in range(5)]
        store(f"{name}#journal", {"lifetime": {"since": months[-1]["at"], "months": months}})
    run([reaper, "report", "--table", "prod", "--html", tmp_path / "page.html"], aws.env)
    text = look_at(tab, tmp_path / "page.html")
    assert MARKUP in text and text.index("Net so far") < text.index("Freed")
    assert tab.value("['script, img', 'figure'].map(s => document.querySelectorAll(s).length)") == [0, 4]
    assert tab.value("document.querySelector('figure .label').innerText") == f"{now - timedelta(120):%b %Y}"
