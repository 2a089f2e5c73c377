"""Spreadsheets: Excel's formats, old and new, and OpenDocument."""

import re
from pathlib import Path

from .contents import Contents
from .text import NoTableError, parse_settings, parse_table


def read_workbook(path: Path) -> Contents:
    """Each sheet as a text table, of the values that its formulas last had."""
    from python_calamine import CalamineWorkbook

    with (
        path.open("rb") as file,
        CalamineWorkbook.from_filelike(file) as book,
    ):
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in book.sheet_names
        }
    contents, tables = Contents(), {}
    for name, rows in sheets.items():
        text = "".join(
            "\t".join(" ".join(str(cell).split()) for cell in row) + "\n" for row in rows
        )
        # Numbers that were typed with a decimal comma stay text, beside true ones with a point.
        if re.search(r"(?m)(^|\t)-?\d+,(\d\d?|\d{4,})(\t|$)", text):  # and not as in 1,234
            text = re.sub(r"(?m)(^|\t)(-?\d+),(\d+)(?=\t|$)", r"\1\2.\3", text)
        try:
            tables[name] = parse_table(text, "\t")
        except NoTableError:
            contents.metadata |= parse_settings(text)
    if len(tables) == 1:
        [table] = tables.values()
        table.metadata |= contents.metadata
        return table
    for name, table in tables.items():
        contents.arrays |= {f"{name}/{label}": values for label, values in table.arrays.items()}
        contents.metadata |= table.metadata
        contents.notes += [f"{name}: {note}" for note in table.notes]
    return contents
