"""The data sets of SPSS, Stata and SAS, through pyreadstat."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar

import pyarrow as pa

from genreconf.errors import UserError
from genreconf.inputs.tables.base import Wanted, batch_of
from genreconf.inputs.tables.memory import arrow_of
from genreconf.inputs.tables.table_file import TableFile, suffix

# The function for each extension. SPSS's user-missing values, such as 9999, are codes like others.
EXTENSIONS: dict[str, tuple[str, dict[str, bool]]] = {
    **dict.fromkeys(("sav", "zsav"), ("read_sav", {"user_missing": True})),
    "dta": ("read_dta", {}),
    "sas7bdat": ("read_sas7bdat", {}),
    "xpt": ("read_xport", {}),
}

_CHUNK_ROWS = 500_000  # Many, because a compressed file is read from its start for each chunk.
# The formats that show leading zeros: SPSS's N4, SAS's Z4. and Stata's %04.0f.
_ZERO_PADDED = re.compile(r"(?:N|Z|%0)(?P<width>\d{1,2})(?:\.(?P<decimals>\d{0,2}))?f?")


@dataclass(frozen=True)
class Dataset:
    """A data set. `variables` gives each wanted column's variable."""

    file: TableFile
    variables: dict[str, str]
    wanted: Wanted

    cheap: ClassVar[bool] = False

    @classmethod
    def open(cls, file: TableFile, wanted: Wanted) -> list["Dataset"]:
        """Find the variables by their names."""
        names = _read(file, wanted.encoding, metadataonly=True)[1].column_names
        return [
            cls(file, {name: names[at] for name, at in wanted.find(names, file).items()}, wanted)
        ]

    @property
    def size(self) -> int:
        """About how many bytes its rows have."""
        return self.file.size

    @property
    def columns(self) -> Sequence[str]:
        """The wanted columns that the data set has."""
        return list(self.variables)

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The rows, in order."""
        used = list(dict.fromkeys(self.variables.values()))
        for offset in count(0, _CHUNK_ROWS):
            values, about = _read(
                self.file,
                self.wanted.encoding,
                usecols=used,
                row_offset=offset,
                row_limit=_CHUNK_ROWS,
            )
            rows = len(values[used[0]])
            columns = {
                name: self._column(name, values[variable], about)
                for name, variable in self.variables.items()
            }
            yield batch_of(columns, rows, self.wanted.numbers)
            if rows < _CHUNK_ROWS:
                return

    def _column(self, name: str, values: Sequence[Any], about: Any) -> pa.Array:
        """Codes are values as their format shows them. Only free text is read by value labels."""
        variable = self.variables[name]
        if name in self.wanted.texts and (labels := about.variable_value_labels.get(variable)):
            return arrow_of([labels.get(value, value) for value in values])
        column = arrow_of(values)
        if about.readstat_variable_types[variable] == "float":
            column = column.cast(pa.float32())  # Or 1.1 would read as 1.100000023841858.
        padded = _ZERO_PADDED.fullmatch(about.original_variable_types.get(variable) or "")
        is_numeric = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        if padded and is_numeric and name not in self.wanted.numbers:
            spelling = f"0{padded['width']}.{padded['decimals'] or 0}f"
            shown = (None if one is None else format(one, spelling) for one in column.to_pylist())
            return pa.array(shown, pa.string())
        return column


def _read(file: TableFile, encoding: str, **options: Any) -> tuple[dict[str, Any], Any]:
    """The values by variable, and the metadata. These files name their own encoding, as a rule."""
    import pyreadstat

    function, own_options = EXTENSIONS[suffix(file.name)]
    if encoding != "utf-8":
        options["encoding"] = encoding
    try:
        with file.seekable() as source:
            read = getattr(pyreadstat, function)
            return read(source, output_format="dict", **own_options, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OSError, UnicodeError) as error:
        raise UserError(
            f"Cannot read {file}: {error}. Export it again, or name its encoding with --encoding."
        ) from None
