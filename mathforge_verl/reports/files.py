"""Writes a report's page, with its CSV and JSON beside it."""

import base64
import json
from dataclasses import asdict
from pathlib import Path

import jinja2

from mathforge_verl.data.writer import drafts
from mathforge_verl.errors import MathforgeError
from mathforge_verl.reports import tables
from mathforge_verl.reports.analysis import Report
from mathforge_verl.reports.sheet import COLUMNS, as_csv
from mathforge_verl.runs import FORMAT_VERSION

# How each file begins. An earlier report is replaced, and nothing else.
_BEGINNINGS = {
    ".html": "<!doctype html><!-- mathforge report -->",
    ".csv": ",".join(COLUMNS),
    ".json": '{"mathforge_report":',
}


def report_files(page: Path) -> list[Path]:
    """The three, if they may be written."""
    if page.suffix != ".html":
        raise MathforgeError(f"--out must end in .html, but is {page}.")
    files = [page.with_suffix(suffix) for suffix in _BEGINNINGS]
    for file, beginning in zip(files, _BEGINNINGS.values(), strict=True):
        if file.exists() and not _begins_with(file, beginning.encode()):
            raise MathforgeError(f"{file} exists and is no report. Move it, or choose another --out.")
    return files


def _begins_with(file: Path, beginning: bytes) -> bool:
    try:
        with file.open("rb") as stream:
            return stream.read(len(beginning)) == beginning
    except OSError:
        return False


def write_report(report: Report, page: Path) -> list[Path]:
    files = report_files(page)
    texts = as_html(report), as_csv(report), as_json(report)
    with drafts(files) as unfinished:
        for file, text in zip(unfinished, texts, strict=True):
            file.write_text(text, encoding="utf-8", errors="backslashreplace")
    return files


def as_json(report: Report) -> str:
    return json.dumps({"mathforge_report": FORMAT_VERSION, **asdict(report)}, allow_nan=False) + "\n"


def as_html(report: Report) -> str:
    from mathforge_verl.reports.plots import plots  # Half a second that `compare` need not pay before it trains.

    loader = jinja2.PackageLoader("mathforge_verl.reports")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    return _BEGINNINGS[".html"] + environment.get_template("report.html").render(
        report=report, main=tables.main_tables(report), details=tables.detail_tables(report), plots=plots(report)
    )
