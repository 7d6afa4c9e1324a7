"""What the end of a Parquet file says of its columns, and polars does not tell.

The footer is in Thrift's compact form. It is searched rather than parsed, which would take Python seconds
for a large file. Bytes that match by chance only send the file to pyarrow.
"""

import base64
import json
import os
import re
from pathlib import Path

_TAIL = 8  # bytes after the footer: its length, and "PAR1"
# How the description of a column starts if its type is INT96: type, any length, repetition, name.
_INT96 = re.compile(rb"\x15\x06(?:\x15.\x15|\x25)[\0\x02\x04]\x18", re.DOTALL)
_TIME_IN_MILLISECONDS = re.compile(rb"\x7c[\x11\x12]\x1c\x1c\0\0\0\0")
# A zone such as +05:30, after its length, in the Arrow schema. polars knows only offsets of whole hours.
_PART_HOUR_ZONE = re.compile(rb"\x06\0\0\0[-+]\d\d:(?!00)\d\d\0")


class Footer:
    """The footer of one file. Raises `OSError` or `ValueError` if there is none."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as stream:
            stream.seek(-_TAIL, os.SEEK_END)
            length = int.from_bytes(stream.read(4), "little")
            if stream.read(4) != b"PAR1":
                raise ValueError("its end is missing")
            stream.seek(-_TAIL - length, os.SEEK_END)
            self._bytes = stream.read(length)
        self._arrow_schema = base64.b64decode(self._metadata(b"ARROW:schema"))

    @property
    def has_part_hour_zones(self) -> bool:
        return bool(_PART_HOUR_ZONE.search(self._arrow_schema))

    @property
    def has_extension_types(self) -> bool:
        return b"ARROW:extension:name" in self._arrow_schema

    @property
    def has_polars_enums(self) -> bool:
        return b"_PL_ENUM_VALUES" in self._arrow_schema

    @property
    def has_int96(self) -> bool:
        """Whether any column holds moments as Spark, Hive and Impala write them."""
        return bool(_INT96.search(self._bytes))

    @property
    def may_have_times_in_seconds(self) -> bool:
        """Parquet stores those as milliseconds, while the Arrow schema still says seconds."""
        return bool(self._arrow_schema and _TIME_IN_MILLISECONDS.search(self._bytes))

    def pandas_categoricals(self) -> dict[str, bool]:
        """The columns that pandas held as categories, and whether each was ordered."""
        try:
            return {
                column["field_name"]: bool(column["metadata"]["ordered"])
                for column in json.loads(self._metadata(b"pandas"))["columns"]
                if column["pandas_type"] == "categorical"
            }
        except (KeyError, TypeError, ValueError):  # not written by pandas
            return {}

    def _metadata(self, key: bytes) -> bytes:
        """The value of a key in the file's metadata, which comes after all else that could look like it."""
        _, found, after = self._bytes.rpartition(b"\x18%c%s\x18" % (len(key), key))
        digits = re.match(rb"[\x80-\xff]{0,4}[\0-\x7f]", after)  # of its length, in base 128, lowest first
        if not found or not digits:
            return b""
        length = sum(digit % 128 * 128**place for place, digit in enumerate(digits[0]))
        return after[digits.end() :][:length]
