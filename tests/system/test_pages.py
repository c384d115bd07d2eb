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


@pytest.fixture(scope="module", params=["survey", "sweep"])
def page(request: pytest.FixtureRequest, reaper: Path, tab: Tab, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """It is open in the tab. Its longest table has ten thousand rows, and the largest things have hostile names."""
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
    tab.open(path)
    return path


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
    before = tab.value(visible)
    assert before < 50 and tab.value("document.querySelectorAll('td.key').length") >= MANY
    toggle = "[...document.querySelectorAll('.fold summary')].pop().click()"
    tab.value(toggle)
    after, width = tab.value(visible), tab.value("document.documentElement.scrollWidth")
    tab.value(toggle)
    assert after == before + 1000 and width <= SCREENS[screen][0]


def test_it_prints_on_a_few_sheets_and_says_what_is_left_out(tab, page):
    pdf = tab.save("Page.printToPDF", page.with_suffix(".pdf"))
    sheets = run([program("pdftotext"), pdf, "-"], {}).stdout.split("\f")[:-1]
    assert len(sheets) <= 5 and "Size by" in sheets[0]
    assert "first 25 of 10,000 rows" in "".join(sheets)


def test_the_report_fits_each_screen_and_a_root_stays_text(tab, reaper, aws, tmp_path):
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
        return {"at": at, "reason": reason, "is_dry_run": months == 13, "prefixes": size >> 30, "size": amount}

    sites = {f"site-{n}": {"roots": [{"bucket": "lake", "path": f"{name}/"}]} for n, name in enumerate(HOSTILE)}
    store("default#sites", {"removed": sites})
    for n, name in enumerate(sites, 1):
        months = [freed(m, ["host-dead", "query-ended"][m % 2], (n * (m % 5 + 1)) << 37) for m in range(14)]
        store(f"{name}#journal", {"lifetime": {"since": months[-1]["at"], "months": months}})
    run([reaper, "report", "--table", "prod", "--html", tmp_path / "page.html"], aws.env)
    tab.open(tmp_path / "page.html")
    assert MARKUP in tab.value("document.body.innerText")
    assert tab.value("['script, img', 'figure'].map(s => document.querySelectorAll(s).length)") == [0, 4]
    for screen, size in SCREENS.items():
        tab.resize(*size)
        tab.save("Page.captureScreenshot", tmp_path / f"{screen}.png")
        assert tab.value("document.documentElement.scrollWidth") <= size[0]
