"""Every command and option in docs/command-line.md, run in a real process, with its effect checked.

`--scheduler` needs a cluster, and is run in tests/distributed.
"""

import gzip
import json
import os
import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pyreadstat
import pytest
import xlsxwriter

import nearkin
from nearkin.cli import COMMANDS, main
from nearkin.sas import discrim
from tests.commands import run_nearkin

MANUAL = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text("utf-8")
LINES_RUN = []


def runs(line):
    """Give the test a function `run`, which runs this line in a process of its own."""
    words = shlex.split(line)
    LINES_RUN.append(words)
    return pytest.mark.parametrize("run", [lambda **options: run_nearkin(*words, **options)], ids=words[:1])


@pytest.fixture(autouse=True)
def fish(_in_a_scratch_folder, fish_file, model_file):
    """fish.csv and fish.nearkin as in the manual, and more.csv, with a column for every other role."""
    shutil.copy(fish_file, "fish.csv")
    shutil.copy(model_file, "fish.nearkin")
    row = pl.int_range(pl.len())
    table = pl.read_csv(fish_file).with_columns(
        Tag=pl.format("F{}", row), Lake=row % 2, Net=row // 4, Count=1 + row % 3
    )
    table.write_csv("more.csv")
    return table


def options_in(text):
    """The options that stand in backquotes."""
    code = " ".join(re.findall(r"`([^`\n]+)`", text))
    return set(re.findall(r"(?<!\S)--?[a-z][a-z-]*", code))


def test_the_lines_below_use_every_option_of_the_manual_and_the_manual_has_them_all():
    opening, *sections = re.split(rf"^## ({'|'.join(COMMANDS)})$", MANUAL, flags=re.M)
    assert sections[::2] == list(COMMANDS)
    shared = options_in(opening) - {"-m", "--scheduler"}
    assert shared <= {word for words in LINES_RUN for word in words}
    for command, section in zip(sections[::2], sections[1::2], strict=True):
        parameters = main.get_command(None, command).params
        accepted = {name for parameter in parameters for name in parameter.opts if name[0] == "-"}
        assert options_in(section) - shared == accepted - shared
        used = {word for words in LINES_RUN if words[0] == command for word in words}
        assert accepted - shared - used <= {"--scheduler"}


@runs("--version")
def test_version(run):
    assert run().stdout == f"nearkin, version {nearkin.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help_with_an_example_and_needs_nothing_heavy_for_it(command, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = run_nearkin(command, "--help")
    assert re.search(rf"Example:\s+nearkin {command} ", done.stdout)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"click", "numpy", "polars", "jinja2", "tqdm", "wcwidth"} == {"click"}


@runs("--help")
def test_help_lists_the_commands(run):
    assert re.findall(r"^  ([a-z]+)  ", run().stdout, re.M) == list(COMMANDS)


@runs(
    "describe odd.txt --json --encoding cp437 --separator '|' --header 2 --lines 3-6 --pad --decimal , "
    "--dates dmy --missing -999 --text code --numbers padded --where 'size < 5 OR size IS NULL'"
)
def test_the_options_for_reading_text(run):
    lines = [
        "a|b|c|d|e",
        "size|day|code|padded|café",
        "1,250|01/02/2024|10|007|x",
        "-999|02/02/2024|10|009",
        "2,750|03/02/2024|20|011|x",
        "9,000|04/02/2024|20|013|x",
        "3,000|05/02/2024|20|015|x",
    ]
    Path("odd.txt").write_text("\n".join(lines), "cp437")
    found = json.loads(run().stdout)
    numbers = {each["column"]: (each["n"], each["mean"]) for each in found["numbers"]}
    assert numbers == {"size": (2, 2.0), "padded": (3, 9.0)}
    assert [(each["min"], each["max"]) for each in found["dates"]] == [("2024-02-01", "2024-02-03")]
    assert {each["column"]: each["missing"] for each in found["categories"]} == {"code": 0, "café": 1}


@runs("describe book.xlsx --sheet 2 --by Species --columns Weight --features Height --plot fish.png")
def test_describe_a_sheet_by_class_with_a_plot(run, fish):
    with xlsxwriter.Workbook("book.xlsx") as book:
        fish[:3].write_excel(book, "first")
        fish.write_excel(book, "second")
    printed = run().stdout
    assert re.search(r"Weight +Bream +34 +1 +626 +206.6 +242 +1000", printed)
    assert re.findall(r"^(Weight|Height|Width) ", printed, re.M) == ["Weight", "Height"]
    assert Path("fish.png").read_bytes().startswith(b"\x89PNG")


@runs("describe - --codes --ignore age --json")
def test_describe_codes_from_standard_input(run):
    table = pl.DataFrame({"sex": [1.0, 2.0, 2.0, 2.0], "age": [30.0, 41.0, 52.0, 63.0]})
    pyreadstat.write_sav(table, "people.sav", variable_value_labels={"sex": {1: "male", 2: "female"}})
    with Path("people.sav").open("rb") as piped:
        found = json.loads(run(stdin=piped).stdout)
    assert [(each["column"], each["mean"]) for each in found["numbers"]] == [("sex", 1.75)]


@runs(
    "train more.csv --target Species --task classification --features Weight,Height,Lake "
    "--kind Lake=category --id Tag -k 5 --scale range --metric euclidean --weights distance "
    "--row-weights Count --priors equal --cost Perch:Bream=4 --abstain-below 0.4 --group Net "
    "--test-size 0.25 --model m --report r.html --json"
)
def test_train_with_every_choice_made(run):
    found, model = json.loads(run().stdout), nearkin.load("m")
    chosen = found["k"], found["scale"], found["metric"], found["weights"], found["id"]
    assert chosen == (5, "range", "euclidean", "distance", "Tag")
    used = {column["name"]: column["kind"] for column in found["columns"] if column["used"]}
    assert used == {"Weight": "number", "Height": "number", "Lake": "category"}
    assert (model.weight_column, model.group_column, model.abstain_below) == ("Count", "Net", 0.4)
    assert (model.costs[2][0], model.priors) == (4, "equal")
    assert 35 <= found["test"]["rows"] <= 45
    assert "Predicting Species" in Path("r.html").read_text("utf-8")


@runs(
    "train fish.csv --target Species --ignore Width --plain --k 1 --threshold 0.5 --group-duplicates "
    "--time none --test more.csv --model m"
)
def test_train_and_score_another_file(run, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = run()
    held_out = nearkin.load("m").validate().score  # the test rows are the training rows
    assert re.search(rf"Score, from 159 test rows\nAccuracy +{held_out:.1%}", done.stdout)
    assert re.search(r"Width +as asked", done.stdout)
    assert " sklearn" not in done.stderr
    model = nearkin.load("m")
    assert (model.n_neighbors, model.abstain_below, model.plain, model.group_duplicates) == (
        1,
        0.5,
        True,
        True,
    )


@runs("predict fish.nearkin fish.csv --coverage 0.9 --unusual --output scored.csv.gz")
def test_predict_everything(run, fish):
    assert "Wrote 159 rows" in run().stderr
    scored = pl.read_csv(gzip.decompress(Path("scored.csv.gz").read_bytes()))
    with pytest.warns(UserWarning, match='flatter the model|Every set holds "Whitefish"'):
        expected = nearkin.load("fish.nearkin").predict_table(fish, coverage=0.9)
    assert scored.columns == [*fish.columns[:7], *expected.columns]
    assert scored["prediction", "unusual"].equals(expected["prediction", "unusual"])


@runs("predict fish.nearkin fish.csv -o scored.parquet")
def test_predict_to_parquet(run, fish):
    run()
    expected = nearkin.load("fish.nearkin").predict(fish).tolist()
    assert pl.read_parquet("scored.parquet")["prediction"].to_list() == expected


@runs("evaluate fish.nearkin fish.csv --where 'Weight > 500' --report r.html --json")
def test_evaluate(run, fish, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done, heavy = run(), fish.filter(pl.col("Weight") > 500)
    validated = nearkin.load("fish.nearkin").model_.validated  # these rows were trained on
    is_right = (
        nearkin.load("fish.nearkin").classes_[validated.answers.predicted]
        == fish[validated.scored, "Species"].to_numpy()
    )
    right = is_right[fish[validated.scored, "Weight"].to_numpy() > 500].mean()
    assert json.loads(done.stdout)["test"]["accuracy"] == pytest.approx(right)
    assert f"{right:.1%} of the {len(heavy)} test rows" in Path("r.html").read_text("utf-8")
    assert " sklearn" not in done.stderr


def save_two_classes(fish):
    """A model of which fish are perch, saved as `m`, and its table as two.csv."""
    table = fish.select("Weight", "Height", Perch=pl.col("Species") == "Perch")
    table.write_csv("two.csv")
    nearkin.TableClassifier(9, plain=True).fit(table, "Perch").save("m")
    return table


@runs("train two.csv --target Perch --plain --positive false --cutoff 0.8 --model m")
def test_train_with_a_cutoff(run, fish):
    table = save_two_classes(fish)
    assert '"false" from a probability of 80% up' in run().stdout
    model = nearkin.load("m")
    assert (~model.predict(table) == (model.predict_proba(table)[:, 0] >= 0.8 - 1e-12)).all()


DECISIONS = (
    "--cost true:false=3 --positive true --cutoff 0.3 --priors equal --threshold 0 --abstain-below 0.6"
)
AS_KEYWORDS = {"costs": {(True, False): 3}, "cutoff": 0.3, "priors": "equal", "abstain_below": 0.6}


@runs(f"predict m two.csv {DECISIONS} -o out.parquet")
def test_predict_with_other_decisions(run, fish):
    table = save_two_classes(fish)
    assert "The priors change the probabilities" in run().stderr
    expected = nearkin.TableClassifier(9, plain=True, **AS_KEYWORDS).fit(table, "Perch").predict(table)
    assert pl.read_parquet("out.parquet")["prediction"].to_list() == expected.tolist()


@runs(f"evaluate m new.csv {DECISIONS} --json")
def test_evaluate_other_decisions(run, fish):
    table = save_two_classes(fish)
    new = table.with_columns(pl.col("Height") * 1.02)
    new.write_csv("new.csv")
    expected = nearkin.TableClassifier(9, plain=True, **AS_KEYWORDS).fit(table, "Perch").evaluate(new)
    assert json.loads(run().stdout)["test"]["headline"]["value"] == pytest.approx(expected["mean_cost"])


@runs("predict m fish.csv --quantiles 0.1,0.90 -o out.parquet")
def test_predict_quantiles(run, fish):
    model = nearkin.TableRegressor(5, plain=True, features=["Height"]).fit(fish, "Width")
    model.save("m")
    run()
    found = pl.read_parquet("out.parquet")["prediction_q0.1", "prediction_q0.9"]
    assert found.to_numpy().tolist() == model.predict_quantiles(fish, [0.1, 0.9]).tolist()


@runs("explain m more.csv --row 1-2 --id F40 --full")
def test_explain(run, fish):
    nearkin.TableClassifier(12, plain=True, id_column="Tag").fit(fish, "Species").save("m")
    printed = run().stdout
    assert re.findall(r"^Tag (\w+): predicted", printed, re.M) == ["F0", "F1", "F40"]
    assert len(set(re.findall(r"^F\d+", printed.rpartition("Tag F40")[2], re.M))) == 12


@runs("explain fish.nearkin fish.csv --among \"Species = 'Pike'\" -o why.csv")
def test_explain_among_comparable_rows(run, fish):
    run()
    why = pl.read_csv("why.csv")
    assert why["query"].unique().sort().to_list() == list(range(1, len(fish) + 1))
    assert set(fish["Species"].gather(why["row"] - 1)) == {"Pike"}


@runs("explain fish.nearkin fish.csv --row 14 --output why.parquet")
def test_explain_writes_the_reasons(run, fish):
    run()
    reason = nearkin.load("fish.nearkin").explain(fish)[13].reasons.columns[0]
    assert set(pl.read_parquet("why.parquet")["reason_1"]) == {f"{reason.column} = {reason.value}"}


@runs("update fish.nearkin --remove 1 --remove 2 --add more.csv --where 'Weight > 1500' -o m")
def test_update(run, fish, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = run()
    assert " sklearn" not in done.stderr
    said = " ".join(done.stderr.split())
    assert "Added 3 rows and removed 2" in said
    assert "numbered from 160 to 162" in said
    assert "stale" in said
    assert "What was learned from it" in said
    expected = nearkin.load("fish.nearkin").remove([1, 2]).add(fish.filter(pl.col("Weight") > 1500))
    assert nearkin.load("m").predict_table(fish[:4]).equals(expected.predict_table(fish[:4]))


@runs("update fish.nearkin --remove 160 --output m")
def test_update_refuses_an_unknown_row(run):
    assert "no row '160'" in run(status=2).stderr
    assert not Path("m").exists()


@runs("similar more.csv --to more.csv -k 2 --id Tag --features Weight,Lake --kind Lake=category -o s.csv")
def test_similar_in_another_file(run, fish, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    assert " sklearn" not in run().stderr
    space = nearkin.TableNeighbors(features=["Weight", "Lake"], kinds={"Lake": "category"}, id_column="Tag")
    assert pl.read_csv("s.csv").equals(space.fit(fish).similar(fish, k=2))


@runs("similar fish.csv --model fish.nearkin --k 1 --output s.parquet")
def test_similar_by_a_model(run, fish):
    run()
    expected = nearkin.TableNeighbors().fit(fish).similar(k=1, model=nearkin.load("fish.nearkin"))
    assert pl.read_parquet("s.parquet").equals(expected)


@runs("similar fish.csv --ignore Weight,Length1,Length2,Length3,Height,Width --within 0")
def test_similar_within_a_distance(run):
    done = run()
    assert done.stdout.startswith("row,rank,neighbour,distance,group\n")
    assert "159 rows form 7 groups" in done.stderr


@runs("outliers more.csv --features Weight,Height,Lake --kind Lake=category -o odd.parquet")
def test_outliers(run, fish, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    assert " sklearn" not in run().stderr
    space = nearkin.TableNeighbors(features=["Weight", "Height", "Lake"], kinds={"Lake": "category"})
    assert pl.read_parquet("odd.parquet")[:, -2:].equals(space.fit(fish).outliers())


@runs("outliers fish.csv --target species --ignore Width --output odd.parquet")
def test_outliers_among_labels(run, fish):
    run()
    expected = nearkin.TableNeighbors(ignore=["Width"]).fit(fish[:, :7]).outliers(target="Species")
    assert pl.read_parquet("odd.parquet")[:, -2:].equals(expected)


@runs("impute more.csv --features Weight,Height,Lake --kind Lake=category -o filled.csv")
def test_impute(run, fish, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = run()
    assert " sklearn" not in done.stderr
    assert re.search(r"Weight +1 +15 +RMSE", done.stdout)
    imputer = nearkin.TableImputer(features=["Weight", "Height", "Lake"], kinds={"Lake": "category"})
    assert pl.read_csv("filled.csv").equals(imputer.fit_transform(fish))


@runs("impute fish.csv --ignore Weight --output -")
def test_impute_leaves_an_ignored_column(run):
    assert run().stdout == Path("fish.csv").read_text()


@runs(
    "discrim more.csv --class Species --var Weight,Height --id Tag --freq Count -k 3 --metric diagonal "
    "--singular 1e-6 --priors proportional --threshold 0.5 --crossvalidate --posterr --list --crosslist "
    "--test new.csv --testlist --testclass Kind --testid Name --testfreq Times "
    "--out out.csv --outcross cross.parquet --testout test.csv"
)
def test_discrim_with_neighbours(run, fish):
    fish[::9].rename({"Species": "Kind", "Tag": "Name", "Count": "Times"}).write_csv("new.csv")
    same = discrim(
        *("more.csv", "Species", "Weight Height"),
        id="Tag",
        freq="Count",
        k=3,
        metric="diagonal",
        singular=1e-6,
        priors="proportional",
        threshold=0.5,
        test="new.csv",
        testclass="Kind",
        testid="Name",
        testfreq="Times",
        **dict.fromkeys(["crossvalidate", "posterr", "list", "crosslist", "testlist"], True),
    )
    assert run().stdout.splitlines() == list(same.lines())
    written = [pl.read_csv("out.csv"), pl.read_parquet("cross.parquet"), pl.read_csv("test.csv")]
    for table, expected in zip(written, [same.out, same.outcross, same.testout], strict=True):
        assert table["_INTO_"].to_list() == expected["_INTO_"].to_list()


@runs(
    "discrim more.csv --class Species --var Weight,Height --by Lake -r 0.8 --kernel normal --pool no "
    "--listerr --crosslisterr --testdata more.csv --testlisterr"
)
def test_discrim_with_a_kernel(run):
    same = discrim(
        *("more.csv", "Species", "Weight Height"),
        by="Lake",
        r=0.8,
        kernel="normal",
        pool=False,
        test="more.csv",
        **dict.fromkeys(["listerr", "crosslisterr", "testlisterr"], True),
    )
    assert run().stdout.splitlines() == list(same.lines())


@runs("discrim fish.csv --class Species --var Height --kprop 0.05 --json")
def test_discrim_with_a_share_of_the_rows(run):
    assert json.loads(run().stdout)["k"] == 7


@runs("discrim fish.csv --class Species --k 3 --r 1")
def test_discrim_takes_one_method(run):
    assert "one of" in run(status=2).stderr


@runs("warm fish.nearkin")
def test_warm(run):
    assert "The compiled search is in" in run().stderr
    assert "Unset NUMBA_DISABLE_JIT" in run(env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, status=2).stderr
