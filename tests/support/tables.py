import xlsxwriter

from gridagent.core.tables.options import ReadOptions
from gridagent.core.tables.reader import read_table
from gridagent.core.times import iso


def read(folder, content, keep_repeats=False, **options):
    """Save text or bytes as a file, and read it."""
    path = folder / "readings.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, ReadOptions(**options), keep_repeats=keep_repeats)


def stamps(table):
    return [iso(time) for time in table.times]


def column(table, channel=0):
    """With None for a missing reading, so that lists compare."""
    place = table.channels.index(channel) if isinstance(channel, str) else channel
    return [None if value != value else value for value in table.values[:, place].tolist()]


def save_workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd.mm.yyyy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows, start=1):
                sheet.write_row(number, 1, row)
    return path.read_bytes()
