"""Reading Parquet: one file, or a folder of parts.

polars reads the files. pyarrow, which is optional, reads the few columns that polars cannot.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from nearkin.columns.casts import written_out
from nearkin.columns.zones import with_zone
from nearkin.errors import InputError
from nearkin.files import limits, old_polars
from nearkin.files.damage import damaged
from nearkin.files.folders import partition_table
from nearkin.files.options import ReadOptions
from nearkin.files.parquet_footer import Footer
from nearkin.files.periods import period_starts
from nearkin.files.source import Batch, Source, pick
from nearkin.names import match_key, quoted

BATCH_CELLS = 2_000_000
_DECIMAL_DIGITS = 38  # the most that polars holds


class Parquet(Source):
    """The rows of `paths` in order, with the columns that their `name=value` folders stand for.

    Only partition columns among `partitions` are added, unless that is None. Periods in the columns
    named by `as_stored` stay the counts that the file holds.
    """

    typed = True

    def __init__(
        self,
        paths: Sequence[Path],
        name: str,
        reading: ReadOptions,
        partitions: Collection[str] | None = None,
        as_stored: Collection[str] = (),
    ) -> None:
        self.name, self._reading = name, reading
        self._parts = [
            _Part(path, name if len(paths) == 1 else f"{name}, {path.name}", as_stored) for path in paths
        ]
        # A part with no rows may have been written with no thought for its columns' types.
        self._parts = [part for part in self._parts if part.length] or self._parts[:1]
        self._schema = self._common_schema()
        wanted = None if partitions is None else set(map(match_key, partitions))
        self._partitions = [
            column
            for column in partition_table([part.path for part in self._parts])
            if column.name not in self._schema and (wanted is None or match_key(column.name) in wanted)
        ]
        self.names = [*self._schema, *(column.name for column in self._partitions)]
        limits.check_columns(name, len(self.names))

    def batches(self) -> Iterator[Batch]:
        step = max(BATCH_CELLS // max(len(self.names), 1), 1)
        length, done = sum(part.length for part in self._parts), 0
        for number, part in enumerate(self._parts):
            for cells in part.batches(step):
                if cells.schema != self._schema:
                    cells = pl.DataFrame([cells[name].cast(kind) for name, kind in self._schema.items()])
                if self._categories:
                    cells = pl.DataFrame([self._as_categories(column) for column in cells])
                cells = cells.hstack(
                    [column.new_from_index(number, len(cells)) for column in self._partitions]
                )
                lines = pl.int_range(done + 1, done + len(cells) + 1, eager=True)
                done += len(cells)
                yield Batch(cells, lines, done / max(length, 1))

    def _common_schema(self) -> pl.Schema:
        """Types that hold every part's values: a column may be whole numbers in one and empty in another."""
        first, *others = self._parts
        schema = first.schema
        for part in others:
            if part.schema == schema:
                continue
            differing = set(schema).symmetric_difference(part.schema) or {
                name for name, kind in schema.items() if not _can_join(kind, part.schema[name])
            }
            if differing:
                raise InputError(
                    f"{self.name}: {first.path.name} and {part.path.name} are not parts of one table, since "
                    f"they differ in {quoted(sorted(differing))}. Name one file, or move the others out."
                )
            empty = [pl.DataFrame(schema=schema), pick(pl.DataFrame(schema=part.schema), list(schema))]
            schema = pl.concat(empty, how="vertical_relaxed").schema
        return schema

    @cached_property
    def _categories(self) -> dict[str, pl.DataType]:
        """The types of the columns that were saved as categories, of which polars sees only the values."""
        kinds: dict[str, pl.DataType] = {}
        for name, ordered in self._parts[0].categoricals().items():
            stored = self._schema.get(name)
            if stored is not None and stored.is_numeric():  # the file keeps no order but that of the numbers
                used = pl.concat(part.distinct(name).cast(stored) for part in self._parts).unique().sort()
                kinds[name] = pl.Enum(_as_text(used)) if ordered else pl.Categorical()
            elif stored == pl.Categorical and ordered:
                try:
                    levels = [level for part in self._parts for level in part.levels(name)]
                    kinds[name] = pl.Enum(list(dict.fromkeys(levels))) if levels else pl.Categorical()
                except ModuleNotFoundError:
                    self._reading.notify(
                        f"{self.name}: to keep the order of the categories in {name!r}, install pyarrow."
                    )
        return kinds

    def _as_categories(self, column: pl.Series) -> pl.Series:
        kind = self._categories.get(column.name)
        return column if kind is None else _as_text(column).cast(kind)


class _BeyondPolarsError(Exception):
    """What a file has that polars cannot read."""


class _Part:
    """One Parquet file."""

    def __init__(self, path: Path, name: str, as_stored: Collection[str]) -> None:
        self.path, self._name, self._as_stored = path, name, set(map(match_key, as_stored))
        with self._refusing_damage():
            self._footer = Footer(path)
            try:
                self._table: pl.LazyFrame | None = self._scan()
            except _BeyondPolarsError as what:
                self._table, self._needs_pyarrow_for = None, str(what)
            if self._table is None:
                self.length = self._by_pyarrow().metadata.num_rows
                fields = self._by_pyarrow().schema_arrow
                empty, self._periods = _from_arrow(_no_rows(fields)), _arrow_periods(fields)
            else:
                self.length = self._table.select(pl.len()).collect().item()
                empty = pl.DataFrame(schema=_with_named_zones(self._table.collect_schema()))
                self._periods = _polars_periods(empty.schema)
        self._empty = self._without_extensions(empty)
        self.schema = self._empty.schema

    def batches(self, step: int) -> Iterator[pl.DataFrame]:
        """Yield at least one batch, of at most `step` rows."""
        with self._refusing_damage():
            if not self.length:
                yield self._empty
            elif self._table is None:
                for batch in self._by_pyarrow().iter_batches(step):
                    yield self._without_extensions(_from_arrow(batch))
            else:
                for start in range(0, self.length, step):
                    yield self._without_extensions(self._table.slice(start, step).collect())

    def categoricals(self) -> dict[str, bool]:
        """The columns that were saved as categories, and whether each may have been ordered."""
        if self._footer.has_polars_enums and pl.Enum not in self.schema.dtypes():  # by a later release
            return {name: True for name, kind in self.schema.items() if kind == pl.Categorical}
        return self._footer.pandas_categoricals()

    def distinct(self, name: str) -> pl.Series:
        step = max(BATCH_CELLS // len(self.schema), 1)
        return pl.concat(cells[name].unique() for cells in self.batches(step)).drop_nulls()

    def levels(self, name: str) -> list[str]:
        """An ordered column's categories, from the dictionaries stored with its values; else none."""
        import pyarrow.parquet

        with self._refusing_damage(), pyarrow.parquet.ParquetFile(self.path) as file:
            chunks = file.read([name]).column(0).chunks
        return [level for chunk in chunks if chunk.type.ordered for level in chunk.dictionary.to_pylist()]

    def _scan(self) -> pl.LazyFrame:
        """The file as polars reads it. Raises `_BeyondPolarsError` if it has a column that polars cannot."""
        if self._footer.has_part_hour_zones:
            raise _BeyondPolarsError("a time zone such as +05:30")
        if misread := old_polars.misread_types(self._footer):
            raise _BeyondPolarsError(misread)
        table = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
        try:
            schema = table.collect_schema()
        except (pl.exceptions.PanicException, pl.exceptions.ComputeError):
            raise _BeyondPolarsError("a type that polars does not know, or is damaged") from None
        if any(isinstance(kind, pl.Decimal) and kind.precision > _DECIMAL_DIGITS for kind in schema.values()):
            raise _BeyondPolarsError(f"decimals of over {_DECIMAL_DIGITS} digits")
        far = self._far_moments(table, schema) if self._footer.has_int96 else []
        if not far:
            return table
        schema.update(dict.fromkeys(far, pl.Datetime("us")))
        return pl.scan_parquet(self.path, glob=False, hive_partitioning=False, schema=schema)

    @staticmethod
    def _far_moments(table: pl.LazyFrame, schema: pl.Schema) -> list[str]:
        """The INT96 columns that nanoseconds cannot hold, since those reach only from 1677 to 2262."""
        far = []
        for place, (name, kind) in enumerate(schema.items()):
            if kind == pl.Datetime("ns", None):
                counts = pl.nth(place).to_physical()
                # Spark writes whole microseconds, and what has wrapped round is never one.
                if old_polars.misreads_far_moments() and table.select((counts % 1000).max()).collect().item():
                    raise _BeyondPolarsError("moments that may be before 1677 or after 2262")
                if table.select(counts.max()).collect().item() == 2**63 - 1:  # stands for any far moment
                    far.append(name)
        return far

    def _by_pyarrow(self) -> Any:
        try:
            import pyarrow.parquet
        except ModuleNotFoundError:
            raise InputError(
                f"{self._name} has {self._needs_pyarrow_for}. To read it, install pyarrow."
            ) from None
        return pyarrow.parquet.ParquetFile(self.path, coerce_int96_timestamp_unit="us")

    def _without_extensions(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Turn pandas' periods into their first moments, and other libraries' own types into plain ones."""
        if not self._footer.has_extension_types:
            return cells
        return pl.DataFrame(
            [self._plain(column.alias(""), column.name).alias(column.name) for column in cells]
        )

    def _plain(self, column: pl.Series, heading: str) -> pl.Series:
        if hasattr(column.dtype, "ext_name"):
            column = column.ext.storage()
        if heading not in self._periods or match_key(heading) in self._as_stored:
            return column
        frequency = self._periods[heading]
        starts = period_starts(column, frequency)
        if starts is None:
            raise InputError(
                f"{self._name}: column {heading!r} holds pandas periods of frequency {frequency!r}, which "
                "cannot be read. Convert it with to_timestamp() before saving."
            )
        return starts

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as problem:
            if "Not yet supported" in str(problem):
                raise InputError(
                    f"{self._name} has a type that polars {pl.__version__} cannot read, such as 128-bit "
                    "integers. Upgrade polars, or save that column as text."
                ) from None
            raise damaged(self._name, "Parquet", problem) from None


def _can_join(one: pl.DataType, other: pl.DataType) -> bool:
    """Whether two parts' types for a column hold the same sort of value."""
    if pl.Null in (one, other) or (one.is_numeric() and other.is_numeric()):
        return True
    if isinstance(one, pl.Datetime) and isinstance(other, pl.Datetime):
        return one.time_zone == other.time_zone
    return one == other or {type(one), type(other)} == {pl.String, pl.Categorical}


def _as_text(values: pl.Series) -> pl.Series:
    """Categories as text, with the number 12.0 as 12 whatever else is in the batch."""
    text = written_out(values)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def _polars_periods(schema: Mapping[str, Any]) -> dict[str, str]:
    """The frequency of each column of pandas' periods."""
    return {
        name: json.loads(kind.ext_metadata() or "{}").get("freq", "")
        for name, kind in schema.items()
        if hasattr(kind, "ext_name") and kind.ext_name() == "pandas.period"
    }


def _arrow_periods(fields: Any) -> dict[str, str]:
    """The same from pyarrow, which knows the type only once pandas has registered it."""
    periods = {}
    for field in fields:
        metadata = field.metadata or {}
        if getattr(field.type, "extension_name", None) == "pandas.period":
            periods[field.name] = field.type.freq
        elif metadata.get(b"ARROW:extension:name") == b"pandas.period":
            periods[field.name] = json.loads(metadata[b"ARROW:extension:metadata"]).get("freq", "")
    return periods


def _with_named_zones(schema: pl.Schema) -> pl.Schema:
    """Older releases of polars name a zone such as +02:00 only once they read its moments."""
    for name, kind in schema.items():
        if isinstance(kind, pl.Datetime) and kind.time_zone and kind.time_zone[0] in "+-":
            schema[name] = pl.Datetime(kind.time_unit, _named_zone(kind.time_zone))
    return schema


def _named_zone(offset: str) -> str | None:
    """A zone that keeps an offset such as +05:30 all year, or else UTC."""
    winter, summer = (datetime.fromisoformat(f"2024-{month}-15T12:00{offset}") for month in ("01", "07"))
    clocks = pl.Series([moment.replace(tzinfo=None) for moment in (winter, summer)])
    return getattr(with_zone(clocks, pl.Series([winter.utcoffset()] * 2)).dtype, "time_zone", None)


def _no_rows(fields: Any) -> Any:
    """An empty table. pyarrow's own `empty_table` fails on tensors."""
    import pyarrow

    return pyarrow.Table.from_batches([], fields)


def _from_arrow(table: Any) -> pl.DataFrame:
    """Hand pyarrow's rows to polars, with names for fixed offsets and very wide decimals as floats."""
    import pyarrow

    columns = []
    for name, values in zip(table.schema.names, table.columns, strict=True):
        if isinstance(values.type, pyarrow.BaseExtensionType):
            values = values.cast(values.type.storage_type)
        kind = values.type
        if pyarrow.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-")):
            values = values.cast(pyarrow.timestamp(kind.unit, _named_zone(kind.tz)))
        elif pyarrow.types.is_decimal(kind) and kind.precision <= _DECIMAL_DIGITS:
            values = values.cast(pyarrow.decimal128(kind.precision, kind.scale))
        elif pyarrow.types.is_decimal(kind):
            # Whole ones may be identifiers, which floats would merge.
            text = pl.Series(values.cast(pyarrow.string()))
            values = text.cast(pl.Float64) if kind.scale else text.cast(pl.Decimal(_DECIMAL_DIGITS, 0))
        columns.append(pl.Series(name, values))
    return pl.DataFrame(columns)
