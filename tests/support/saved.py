"""One set of events, saved in each of the ways that people save files."""

import csv
import gzip
import io
import json
import sys
from datetime import UTC, datetime, timedelta, timezone

import polars as pl

from monitor.interfaces.cli.main import main

START = datetime(2024, 3, 4, 9, 30, tzinfo=UTC)
IDS = ["007", "7", "1234567890123456789", "1234567890123456788", "a", "b", "c", "d"]
SCORES = [0.91, 0.29, 0.5, 0.125, 0.75, 0.05, 0.6, 0.4]
ACTUAL = [1, 0, 1, 1, 0, 0, 1, 0]
MATRIX = [[3, 1], [1, 3]]
ROWS = [
    {
        "id": id,
        "timestamp": START + timedelta(hours=index),
        "city": "Zürich" if index % 2 else "a, b",
        "score": score,
        "prediction": int(score >= 0.5),
        "actual": actual,
    }
    for index, (id, score, actual) in enumerate(zip(IDS, SCORES, ACTUAL, strict=True))
]


def text(separator=",", names=str, end="\n", quoting=csv.QUOTE_MINIMAL, **spell):
    spell = {"timestamp": datetime.isoformat, **spell}
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerow(map(names, ROWS[0]))
    writer.writerows([spell.get(key, str)(value) for key, value in row.items()] for row in ROWS)
    return out.getvalue()


def _classes(spell):
    return {"prediction": spell, "actual": spell}


def _comma(value):
    return str(float(value)).replace(".", ",")


def _parquet(*changes):
    out = io.BytesIO()
    pl.DataFrame(ROWS).with_columns(*changes).write_parquet(out)
    return out.getvalue()


CLEAN = text()
_HEADER, _, _BODY = CLEAN.partition("\n")
_INDIA = timezone(timedelta(hours=5, minutes=30))
CSV = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": text(end="\r\n"),
    "CR": text(end="\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons and decimal commas": text(";", score=_comma, **_classes(_comma)),
    "tabs": text("\t"),
    "every cell quoted": text(quoting=csv.QUOTE_ALL),
    "header in another case, with spaces": text(names=lambda name: f" {name.upper()} "),
    "title": "Fraud scores, March\nModel,fraud\n,,,,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "trailing separators": _HEADER + "\n" + _BODY.replace("\n", ",\n"),
    "two files joined": CLEAN.replace("\na,", f"\n{_HEADER}\na,"),
    "1.0": text(**_classes(float)),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "time with a space": text(timestamp=lambda t: f"{t:%Y-%m-%d %H:%M:%S}"),
    "time with Z and a fraction": text(timestamp=lambda t: f"{t:%Y-%m-%dT%H:%M:%S}.000Z"),
    "time with an offset": text(timestamp=lambda t: t.astimezone(_INDIA)),
    "Unix seconds": text(timestamp=datetime.timestamp),
    "Unix milliseconds": text(timestamp=lambda t: int(t.timestamp() * 1000)),
}
_JSON = [json.dumps(row, default=str) for row in ROWS]
FILES = {
    **{name: content.encode() for name, content in CSV.items()},
    "gzip": gzip.compress(CLEAN.encode()),
    "JSON": json.dumps(ROWS, default=str, indent=2).encode(),
    "JSON Lines": "\n".join(_JSON).encode(),
    "JSON Lines from Windows": ("\ufeff" + "\r\n\r\n".join(_JSON)).encode(),
    "Parquet": _parquet(),
    "Parquet, gzipped": gzip.compress(_parquet()),
    "Parquet, categorical and zoned": _parquet(
        pl.col("id", "city", "actual").cast(pl.String).cast(pl.Categorical),
        pl.col("timestamp").dt.convert_time_zone("Asia/Kolkata").dt.cast_time_unit("ns"),
        pl.col("score").cast(pl.Float32),
        pl.col("prediction").cast(pl.Float64),
        pl.lit([1.0, 2.0]).alias("embedding"),
        pl.lit(b"\xff").alias("blob"),
    ),
}
BOOLEAN_FILES = {
    "TRUE and true": text(prediction=lambda v: str(bool(v)).upper(), actual=bool).encode(),
    "Parquet, boolean": _parquet(pl.col("prediction", "actual").cast(pl.Boolean)),
}


def command(capfd, monkeypatch, *arguments):
    """Run evalmon in this process, which is far quicker. Gives status, output and errors."""
    monkeypatch.setattr(sys, "argv", ["evalmon", *map(str, arguments)])
    try:
        main()
    except SystemExit as end:
        return end.code, *capfd.readouterr()
    raise AssertionError("the command did not exit")


def split_bank(source, folder):
    """The bank data as predictions, and as shuffled outcomes with repeats."""
    bank = pl.read_csv(source)
    outcomes = pl.concat([bank, bank.head(500)]).sample(fraction=1, shuffle=True, seed=0)
    bank.drop("actual").write_csv(folder / "predictions.csv")
    outcomes.select("id", "actual").write_ndjson(folder / "outcomes.jsonl")
    return folder / "predictions.csv", folder / "outcomes.jsonl"
