import openpyxl
import pytest
from support import SITE_OPTIONS, samples_of, site_table

from driftfed import InputError, Stream

TABLE = site_table(300, sites=("007", "Zürich", "a,b")).with_columns(load=site_table(300)["load"] / 7)
CLEAN = samples_of(Stream.from_table(TABLE, **SITE_OPTIONS))


def workbook(path, sheets, above=(), left=()):
    book = openpyxl.Workbook()  # its first sheet stays empty
    for name, table in sheets.items():
        sheet = book.create_sheet(name)
        for row in [*above, table.columns, *table.rows()]:
            sheet.append([*left, *row])
    book.save(path)
    return path


@pytest.mark.parametrize("layout", [{}, {"above": [["Faults; by site"], []], "left": [None, None]}])
def test_a_sheet_gives_the_clean_stream(tmp_path, layout):
    path = workbook(tmp_path / "t.xlsx", {"Notes": TABLE.select("site"), "Data": TABLE}, **layout)
    assert samples_of(Stream.from_table(path, **SITE_OPTIONS)) == CLEAN


def test_of_several_sheets_one_or_all_must_be_named(tmp_path):
    sheets = {site: part for (site,), part in TABLE.partition_by("site", as_dict=True, include_key=False).items()}
    path, options = workbook(tmp_path / "t.xlsx", sheets), SITE_OPTIONS | {"client": None, "client_per_file": True}
    assert samples_of(Stream.from_table(f"{path}#*", **options)) == CLEAN
    assert Stream.from_table([f"{path}#zürich", f"{path}#007"], **options).schema.clients == ("007", "Zürich")
    with pytest.raises(InputError, match=r"has the sheets .*t\.xlsx#\*"):
        Stream.from_table(path, **options)
    with pytest.raises(InputError, match="Did you mean 'Zürich'"):
        Stream.from_table(f"{path}#Zurich", **options)


def test_a_bad_value_is_named_by_its_row_and_a_damaged_file_is_refused(tmp_path):
    book = openpyxl.load_workbook(path := workbook(tmp_path / "t.xlsx", {"Data": TABLE}, above=[[], ["two\nlines"]]))
    book["Data"]["C9"] = "high"
    book.save(path)
    with pytest.raises(InputError, match="line 9: 'load' is 'high'"):
        Stream.from_table(path, **SITE_OPTIONS)
    for content in (path.read_bytes()[:-200], b"\xd0\xcf\x11\xe0" + bytes(600)):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"cannot be read|damaged"):
            Stream.from_table(path, **SITE_OPTIONS)
