import json
import re
from contextlib import closing
from html.parser import HTMLParser

import pytest

from pairmill.pipeline.execute import pace, window
from pairmill.pipeline.monitor import progress
from pairmill.pipeline.monitor.progress import amount
from pairmill.pipeline.monitor.report import Charts, read_attempts, report_html
from pairmill.pipeline.run import run
from tests.pipeline.jobs import nearest

MARKUP = "<img src=x onerror=alert(1)>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_shows_each_start_and_keeps_text_as_text(command, tmp_path):
    folder = tmp_path / MARKUP

    def fail_once(tile):
        if not (tmp_path / "failed").exists():
            (tmp_path / "failed").touch()
            raise OSError(MARKUP)

    job = nearest(with_finish=True, before=fail_once)
    with closing(run(job, {"run_dir": folder})) as stopped:
        next(stopped)
    with (folder / "journal.jsonl").open("a") as journal:
        journal.write('{"event": "compute", "ti')
    list(run(job, {"run_dir": folder}))
    command("report", folder)
    page = Page((folder / "report.html").read_text())
    wanted = ["30 of 30", "Start 1: stopped", "Start 2: done", f"OSError: {MARKUP}", "pairs/s"]
    wanted += ["with_finishTrue", "rows.xint64[40]", "numpy", "this process"]
    assert [text for text in wanted if text not in page.text] == []
    assert not {"img", "script"} & {tag for tag, _ in page.tags}
    assert {a[k] for _, a in page.tags for k in ("href", "src") if k in a} == {"data:,"}
    assert {a["class"] for tag, a in page.tags if tag == "rect"} >= {"compute", "retry"}


def test_a_long_run_gives_true_rates_and_a_small_page(tmp_path):
    list(run(nearest(), {"run_dir": tmp_path}))
    events = [{"event": "start", "time": 0, "host": "h", "device": "gpu", "versions": {}}]
    task = {"event": "compute", "seconds": 0.5, "cost": 100}
    events += [task | {"time": n // 8, "tile": n, "worker": f"w{n % 8}"} for n in range(40_000)]
    (tmp_path / "journal.jsonl").write_text("\n".join(map(json.dumps, events)))
    charts = Charts(read_attempts(tmp_path)[0])
    assert charts.rates == pytest.approx([800] * 80, rel=0.01)
    assert [lane["busy"] for lane in charts.lanes] == pytest.approx([0.5] * 8, rel=0.01)
    assert len(report_html(tmp_path)) < 300_000


def test_what_is_no_run_directory_is_refused(command, tmp_path):
    assert "is not a run directory" in command("report", tmp_path, status=2).stderr


def test_each_run_of_a_call_gets_its_report(command, tmp_path):
    for name in "ab":
        list(run(nearest(), {"run_dir": tmp_path / name}))
    assert "holds several runs" in command("report", tmp_path, "-o", "-", status=2).stderr
    command("report", tmp_path)
    assert sorted(page.parent.name for page in tmp_path.glob("*/report.html")) == ["a", "b"]


@pytest.mark.parametrize("quiet", [False, True])
def test_progress_without_a_terminal_is_an_occasional_plain_line(monkeypatch, capsys, quiet):
    class Clock:
        now = 0

        def monotonic(self):
            return self.now

        def tick(self, tile):
            self.now += 1

    clock = Clock()
    monkeypatch.setattr(progress, "time", clock)
    monkeypatch.setattr(window, "PULSE_SECONDS", 0)
    monkeypatch.setattr(pace, "MOST_STEPS", 1)
    list(run(nearest(1000, 1, (1, 1), before=clock.tick), {"quiet": quiet}))
    lines = capsys.readouterr().err.splitlines()
    assert not lines if quiet else 5 <= len(lines) <= 8
    for line in lines:
        pattern = r"pairmill: nearest: [\d.]+% of 1 k pairs, [\d.]+ pairs/s, 0:\d\d:\d\d left"
        assert re.fullmatch(pattern, line)


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0 x"), (0.5, "0.5 x"), (999.7, "1 k x"), (4.281e12, "4.28 T x")]
)
def test_amounts(value, text):
    assert amount(value, "x") == text
