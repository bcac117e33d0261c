"""The rows that survey tools write between the column names and the first record."""

from collections.abc import Sequence

from genreconf.inputs.tables.base import normalised_name

MAX_EXTRA_ROWS = 2

# Qualtrics writes the wording of each question under its name, and these under its own columns.
_QUALTRICS_WORDING = {
    ("startdate", "start date"),
    ("enddate", "end date"),
    ("recordeddate", "recorded date"),
    ("responseid", "response id"),
    ("status", "response type"),
    ("v1", "responseid"),
}
_QUALTRICS_IMPORT_ID = ('{"ImportId":', "{'ImportId':")
_SURVEYMONKEY_QUESTION_TYPE = "Open-Ended Response"


def extra_header_rows(header: Sequence[str], below: Sequence[Sequence[str]]) -> int:
    """How many of the rows `below` the column names belong to the header.

    They are recognised by fixed texts that the tools write, never by how a question looks.
    """
    names, count = list(map(normalised_name, header)), 0
    filled = [(number, row) for number, row in enumerate(below, start=1) if "".join(row).strip()]
    for number, row in filled[:MAX_EXTRA_ROWS]:
        if (
            any(cell.startswith(_QUALTRICS_IMPORT_ID) for cell in row)
            or not _QUALTRICS_WORDING.isdisjoint(
                zip(names, map(normalised_name, row), strict=False)
            )
            or _SURVEYMONKEY_QUESTION_TYPE in row
        ):
            count = number
    return count
