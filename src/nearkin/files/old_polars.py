"""What older releases of polars get wrong or lack, where no call that all releases have can stand in.

This is the only module that asks for polars' version.
"""

import re
from contextlib import AbstractContextManager, nullcontext

import polars as pl

from nearkin.files.parquet_footer import Footer

_INSTALLED = tuple(map(int, re.findall(r"\d+", pl.__version__)[:2]))

# The release from which each word of SQL has the meaning that the standard gives it.
_RIGHT_SINCE = {"DIV": (2, 0), "ORDER": (2, 0), "POSITION": (2, 1), "STRPOS": (2, 1)}


def shared_categories() -> AbstractContextManager[object]:
    """Lets the categorical columns that are read within it be joined end to end."""
    return pl.StringCache() if _INSTALLED < (1, 32) else nullcontext()


def release_needed(sql_word: str) -> str | None:
    """The release that a function or clause needs, if the installed one would give it another meaning."""
    needed = _RIGHT_SINCE.get(sql_word)
    return "{}.{}".format(*needed) if needed and needed > _INSTALLED else None


def misread_types(footer: Footer) -> str | None:
    """The types in a Parquet file that this polars would read wrongly, if there are any."""
    if _INSTALLED < (2, 0) and footer.has_extension_types:  # it panics, or takes periods for numbers
        return "types of another library's own, such as pandas' periods"
    if _INSTALLED < (2, 1) and footer.may_have_times_in_seconds:  # it makes gaps of them
        return "times in whole seconds or milliseconds"
    return None


def misreads_far_moments() -> bool:
    """Whether INT96 moments before 1677 or after 2262 are beyond this polars, which may wrap them round."""
    return _INSTALLED < (2, 0)
