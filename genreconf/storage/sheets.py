"""Write a table as an Excel sheet in which every code and text stays text.

Arrow builds the XML of the rows a column at a time. Libraries that write cell by cell are too slow
for a large sheet: XlsxWriter takes 14 times as long for 100,000 rows of seven columns.
"""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from genreconf.arrays import utf8_buffers

MAX_ROWS = 1_000_000
MAX_CELL = 32_000  # Characters. Excel holds 32,767.

_SAMPLE_ROWS, _WIDEST, _BUTTON_WIDTH = 1000, 60, 3

_SCHEMAS = "http://schemas.openxmlformats.org"
_MAIN = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main"'
_LINKS = f"{_SCHEMAS}/officeDocument/2006/relationships"
_TYPE = "application/vnd.openxmlformats-"
_SHEET_TYPE = f"{_TYPE}officedocument.spreadsheetml"
_PARTS = {
    "[Content_Types].xml": f'<Types xmlns="{_SCHEMAS}/package/2006/content-types">'
    f'<Default Extension="rels" ContentType="{_TYPE}package.relationships+xml"/>'
    + "".join(
        f'<Override PartName="/xl/{name}.xml" ContentType="{_SHEET_TYPE}.{kind}+xml"/>'
        for name, kind in (
            ("workbook", "sheet.main"),
            ("worksheets/sheet1", "worksheet"),
            ("styles", "styles"),
        )
    )
    + "</Types>",
    "_rels/.rels": f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">'
    f'<Relationship Id="rId1" Type="{_LINKS}/officeDocument" Target="xl/workbook.xml"/>'
    "</Relationships>",
    "xl/_rels/workbook.xml.rels": f'<Relationships xmlns="{_SCHEMAS}/package/2006/relationships">'
    f'<Relationship Id="rId1" Type="{_LINKS}/worksheet" Target="worksheets/sheet1.xml"/>'
    f'<Relationship Id="rId2" Type="{_LINKS}/styles" Target="styles.xml"/></Relationships>',
    # Style 1 is format 49, "text", so that a typed 0110 stays 0110. Style 2 is the same in bold.
    "xl/styles.xml": f"<styleSheet {_MAIN}>"
    '<fonts count="2"><font><sz val="11"/><name val="Calibri"/></font>'
    '<font><b/><sz val="11"/><name val="Calibri"/></font></fonts>'
    '<fills count="2"><fill><patternFill patternType="none"/></fill>'
    '<fill><patternFill patternType="gray125"/></fill></fills>'
    '<borders count="1"><border/></borders><cellStyleXfs count="1"><xf/></cellStyleXfs>'
    '<cellXfs count="3"><xf/><xf numFmtId="49" applyNumberFormat="1"/>'
    '<xf numFmtId="49" fontId="1" applyNumberFormat="1" applyFont="1"/></cellXfs>'
    '<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles>'
    "</styleSheet>",
}
# Excel records the range of a filter twice: in the sheet, and under this name.
_WORKBOOK = (
    f'<workbook {_MAIN} xmlns:r="{_LINKS}">'
    '<sheets><sheet name="Records" sheetId="1" r:id="rId1"/></sheets><definedNames>'
    '<definedName name="_xlnm._FilterDatabase" localSheetId="0" hidden="1">'
    "Records!$A$1:${last_column}${last_row}</definedName></definedNames></workbook>"
)
_FROZEN_HEADER = (
    '<sheetViews><sheetView workbookViewId="0">'
    '<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/>'
    "</sheetView></sheetViews>"
)
_ESCAPES = (
    (r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]", " "),  # XML cannot hold these.
    (r"_(x[0-9a-fA-F]{4}_)", r"_x005F_\1"),  # Excel would read these as characters.
    ("&", "&amp;"),
    ("<", "&lt;"),
    (">", "&gt;"),
)


def write_sheet(path: Path, table: pa.Table, widths: Mapping[str, int]) -> None:
    """Write up to `MAX_ROWS` rows. Columns hold text or numbers, and `widths` are in characters."""
    columns = "".join(
        f'<col min="{at}" max="{at}" width="{widths.get(name, 14)}" style="1" customWidth="1"/>'
        for at, name in enumerate(table.column_names, start=1)
    )
    header = pa.RecordBatch.from_arrays([[name] for name in table.column_names], table.column_names)
    last_column, last_row = _column_letters(table.num_columns), len(table) + 1
    workbook = _WORKBOOK.format(last_column=last_column, last_row=last_row)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in (_PARTS | {"xl/workbook.xml": workbook}).items():
            archive.writestr(name, content)
        with archive.open("xl/worksheets/sheet1.xml", "w") as sheet:
            sheet.write(
                f"<worksheet {_MAIN}>{_FROZEN_HEADER}<cols>{columns}</cols><sheetData>".encode()
            )
            sheet.write(_rows(header, style=2))
            for batch in table.to_batches(8192):
                sheet.write(_rows(batch, style=1))
            auto_filter = f'<autoFilter ref="A1:{last_column}{last_row}"/>'
            sheet.write(f"</sheetData>{auto_filter}</worksheet>".encode())


def fitting_widths(table: pa.Table) -> dict[str, int]:
    """Widths that show the header, and the first rows unless they are long."""
    widths = {}
    for name, column in zip(table.column_names, table[:_SAMPLE_ROWS].columns, strict=True):
        lengths = pc.utf8_length(column) if pa.types.is_string(column.type) else pa.array([0])
        longest = max(len(name) + _BUTTON_WIDTH, pc.max(lengths).as_py() or 0)
        widths[name] = min(longest, _WIDEST) + 1
    return widths


def _column_letters(number: int) -> str:
    """The name of a column that is counted from 1: A to Z, then AA."""
    letters = ""
    while number:
        number, last = divmod(number - 1, 26)
        letters = chr(ord("A") + last) + letters
    return letters


def _rows(batch: pa.RecordBatch, style: int) -> bytes:
    cells = (_cells(column, style) for column in batch.columns)
    return utf8_buffers(pc.binary_join_element_wise("<row>", *cells, "</row>", ""))[0].tobytes()


def _cells(column: pa.Array, style: int) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _cells(column.dictionary, style).take(column.indices).fill_null(f'<c s="{style}"/>')
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_finite(column), column, None)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        numbers = pc.binary_join_element_wise("<c><v>", column.cast(pa.string()), "</v></c>", "")
        return numbers.fill_null("<c/>")
    texts = pc.utf8_slice_codeunits(column.cast(pa.string()).fill_null(""), 0, MAX_CELL)
    everything = pa.array([utf8_buffers(texts)[0].tobytes().decode()])
    for pattern, replacement in _ESCAPES:
        if pc.match_substring_regex(everything, pattern)[0].as_py():
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    start = f'<c s="{style}" t="inlineStr"><is><t xml:space="preserve">'
    filled = pc.binary_join_element_wise(start, texts, "</t></is></c>", "")
    return pc.if_else(pc.equal(texts, ""), f'<c s="{style}"/>', filled)
