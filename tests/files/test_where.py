"""A condition chooses the rows that Python would, or is refused."""

import random
import re
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction

import polars as pl
import pytest

from nearkin import InputError
from nearkin.files.options import ReadOptions
from nearkin.files.where import Condition

DAYS = [date(2024, 1, 1), date(2024, 2, 1), date(2024, 12, 1), None]
TABLE = pl.DataFrame(
    {
        "w": [50, 200, 600, None],
        "tiny": pl.Series([1, 100, 127, 0], dtype=pl.Int8),
        "id": [2**62, 2**62 + 1, -(2**63), 3],
        "short": pl.Series([0.1, 0.2, 0.3, -1], dtype=pl.Float32),
        "name": ["Bream", "BREAM", "perch (a.b)", "Pike"],
        "batch": ["2024-01-01", "2024-01-01b", "x", None],
        "size": pl.Series(["low", "high", "mid", None], dtype=pl.Enum(["low", "mid", "high"])),
        "day": DAYS,
        "zoned": pl.Series([datetime(2024, 1, 1, hour) for hour in (0, 8, 9, 23)]).dt.replace_time_zone(
            "Asia/Tokyo"
        ),
        "clock": [time(8), time(9, 30), time(23), None],
        "ran": [timedelta(hours=hours) for hours in (1, 25, 49, -2)],
        "signed": [-7, 7, 0, None],
        "half": [0.5, 2.5, -1.5, float("nan")],
        "price": [Decimal("1.10"), Decimal("2.55"), Decimal("-3.00"), None],
        "paid": [True, False, None, True],
        "kind": pl.Series(["z", "a", None, "m"], dtype=pl.Categorical),
        "^a$": [1, 2, 3, 4],
    }
)


def chosen(text, table=TABLE):
    return Condition(text, table.columns, ReadOptions()).holds(table, len(table)).arg_true().to_list()


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("100 < w < 500", [1]),
        ("500 > w >= 50", [0, 1]),
        ("0 < tiny < w <= 200", [0, 1]),
        ("NOT 100 < w < 500", [0, 2]),
        ("(100 < w * 2 - 1 < 500) OR name = 'pike'", [1, 3]),
        ("w BETWEEN 50 AND 100 + 100 AND tiny > 1", [1]),
        ("w NOT BETWEEN -1 AND 100", [1, 2]),
        ("CASE WHEN 100 < w < 500 THEN 1 ELSE 0 END = 1", [1]),
        ("w > AVG(w) -- the heavy", [2]),
        ("w > AVG(w) OVER (PARTITION BY LOWER(name))", [1]),
        ("w IS NULL OR w NOT IN (50, 200)", [2, 3]),
        ("(w > 100) & ((tiny & 1) = 1)", [2]),
        ("w * 1e-2 = 2", [1]),
        ("tiny + tiny > 150", [1, 2]),
        ("id * 4 > 0", [0, 1, 3]),
        ("-id > 0", [2]),
        ("id + 1 = 4611686018427387906", [1]),
        ("SUM(ABS(id)) > 0", [0, 1, 2, 3]),
        ("POWER(w, 20) > 1e40", [1, 2]),
        ("w * 2000000000 * 2000000000 > 0", [0, 1, 2]),
        ("w < 2000000000 * 2", [0, 1, 2]),
        ("MONTH(day) * 100 > 150", [1, 2]),
        ("LENGTH(name) - 5 < 0", [3]),
        ("w / 400 = 0.5", [1]),
        ("w * 0.01 * 0.01 = 0.02", [1]),
        ("1 / tiny > 0.5", [0]),
        ("SQRT(short) > 0.5", [2]),
        ("short = 0.1", [0]),
        ("name LIKE 'bre%'", [0, 1]),
        ("name NOT LIKE '%(A._)'", [0, 1, 3]),
        ("name > 'c'", [2, 3]),
        ("name || '!' = 'Pike!'", [3]),
        ("name <> 'select 1 < 2 < 3'", [0, 1, 2, 3]),
        ("size >= 'MID'", [1, 2]),
        ("size LIKE 'L%' OR size IN ('High')", [0, 1]),
        ("batch = '2024-01-01' AND day = '2024-01-01'", [0]),
        ("'2024-01-01' < day <= DATE '2024-02-01'", [1]),
        ("day IN ('2024-01-01', '2024-12-01')", [0, 2]),
        ("EXTRACT(MONTH FROM day) = 2", [1]),
        ("day + INTERVAL '31 days' = '2024-02-01'", [0]),
        ("w IN (-1, 50) OR short IN (-1.0, -2)", [0, 3]),
        ("day - '2024-01-01' > INTERVAL '40 days'", [2]),
        ("zoned >= '2024-01-01'", [0, 1, 2, 3]),
        ("zoned > TIMESTAMP '2024-01-01 08:00:00'", [2, 3]),
        ("zoned = '2024-01-01T00:00:00Z'", [2]),
        ("clock BETWEEN '9:00' AND '12:00'", [1]),
        ("ran > '24:00:00'", [1, 2]),
        ('"^a$" = 2', [1]),
        ("signed % 3 = -1 AND MOD(signed, -3) = -1", [0]),
        ("half % 2 < 0 OR w % 0 = 0", [2]),
        ("ROUND(half) IN (0, 2)", [0, 1]),
        ("ROUND(half / 2, 1) = 0.2 OR ROUND(price - 0.1, 1) = 2.4", [0, 1]),
        ("w * 0.07 = 14 AND 0.1 + 0.2 = 0.3", [1]),
        ("price > 2.55 OR price = 1.104", []),
        ("price IN (2.55, -3) OR price + 0.001 = 1.101", [0, 1, 2]),
        ("price * price = 6.5025 OR -price = 3", [1, 2]),
        ("id > 4611686018427387904.5 AND id < 99999999999999999999", [1]),
        ("w > 1e-50 AND w < 1e999", [0, 1, 2]),
        ("signed IN (w, 3 + 4)", [1]),
        ("half NOT IN (0.5, 2)", [1, 2]),
        ("paid IS NOT TRUE", [1, 2]),
        ("NOT paid IS FALSE", [0, 2, 3]),
        ("COUNT(*) OVER (PARTITION BY paid) = 2", [0, 3]),
        ("SUM(w) OVER (PARTITION BY tiny) IS NULL", [3]),
        ("kind = MAX(kind) OR kind LIKE 'M'", [0, 3]),
        ("YEAR(day) = 2024 AND DAY(day) = 1", [0, 1, 2]),
        ("1 < 2", [0, 1, 2, 3]),
    ],
)
def test_a_condition_means_what_it_says(text, rows):
    assert chosen(text) == rows


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("100 < w > 5", "one direction"),
        ("w = tiny = 1", "one direction"),
        ("1 < w IN (1, 2)", "one direction"),
        ("w > 1 & tiny > 0", "AND or OR"),
        ("id * id * id > 0", "38 digits"),
        ("day > 2024-01-15", "against a number"),
        ("day - day < 30", "against a number"),
        ("day > '01/02/2024'", "written like '2024-01-31'"),
        ("w = NULL OR w > 1", "IS NULL"),
        ("w NOT IN (1, NULL)", "IS NULL"),
        ("size = 'huge'", "not among"),
        ("w > 1) OR (w < 1", "cannot be applied"),
        ("w > 1; w < 1", "not understood"),
        ("w BETWEEN 1", "cannot be applied"),
        ("ROUND(name) = 1", "not a number"),
    ],
)
def test_what_cannot_be_meant_exactly_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        chosen(text)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("DIV(signed, 2) = -3", [0]),
        ("STRPOS(batch, 'x') IS NULL", [3]),
        ("RANK() OVER (ORDER BY w) = 1", [0]),
    ],
)
def test_what_an_older_polars_gets_wrong_is_refused_there(text, rows):
    try:
        outcome = chosen(text)
    except InputError as refusal:
        outcome = re.search(r"needs polars (\S+) or later", str(refusal))[1] > pl.__version__ and rows
    assert outcome == rows


@pytest.mark.parametrize(
    "query", ["SELECT a FROM", "sElEcT/**/* from", "FROM", "WITH t AS (VALUES (1)) FROM"]
)
def test_no_other_file_is_read(tmp_path, query):
    (tmp_path / "other.csv").write_text("a\n50\n")
    with pytest.raises(InputError, match="only this table's columns"):
        chosen(f"w IN ({query} read_csv('{tmp_path / 'other.csv'}'))")


@pytest.mark.parametrize("seed", range(20))
def test_arithmetic_and_chains_agree_with_python(seed):
    rng = random.Random(seed)
    table = pl.DataFrame(
        {name: [rng.choice([3, 2**20, 2**31]) * rng.randint(-9, 9) for _ in range(40)] for name in "abc"}
    )

    def term():
        x, y, z = rng.choices(["a", "b", "c", "-a", "7", "3000000000"], k=3)
        first, second = rng.choices("+-*", k=2)
        return rng.choice([f"{x} {first} {y} {second} {z}", f"{x} {first} ({y} {second} {z})"])

    signs = rng.choice([("<", "<="), (">=", ">")])
    text = f"{term()} {signs[0]} {term()} {signs[1]} {term()}"
    expected = [row for row, values in enumerate(table.iter_rows(named=True)) if eval(text, values)]
    assert chosen(text, table) == expected


@pytest.mark.parametrize("seed", range(10))
def test_decimal_arithmetic_agrees_with_fractions(seed):
    rng = random.Random(seed)
    table = pl.DataFrame(
        {
            "a": [Decimal(rng.randint(-30, 30)).scaleb(-1) for _ in range(200)],
            "b": [Decimal(rng.randint(-9, 9) * 5).scaleb(-2) for _ in range(200)],
            "c": [rng.randint(-9, 9) for _ in range(200)],
        }
    )
    x, y, z = rng.sample(["a", "b", "c", "0.1", "-0.35", "2e-1"], 3)
    term = f"{x} {rng.choice('+-*')} {y} {rng.choice('+-*')} {z}"
    exact = re.sub(r"\d[\d.e-]*", r"Fraction('\g<0>')", term)
    values = [
        eval(exact, {"Fraction": Fraction} | {name: Fraction(cell) for name, cell in row.items()})
        for row in table.iter_rows(named=True)
    ]
    first = Decimal(values[0].numerator) / values[0].denominator
    assert chosen(f"{term} = {first}", table) == [row for row in range(200) if values[row] == values[0]]
    assert chosen(f"{term} > {first}", table) == [row for row in range(200) if values[row] > values[0]]
