"""Files as people save them give the readings of a clean one, or a message."""

import io
import shlex
import zipfile

import pytest
from click.testing import CliRunner

from hushwave_client.cli import main
from hushwave_shared.spreadsheet import escape_formula, unescape_formula

CLEAN = """device,time,value
café,2024-01-31T22:00:00Z,0.5
café,2024-01-31T23:00:00Z,1234.25
007,2024-01-31T22:00:00Z,-2
"""
READINGS = [
    ("café", "2024-01-31T22:00:00Z", 0.5),
    ("café", "2024-01-31T23:00:00Z", 1234.25),
    ("007", "2024-01-31T22:00:00Z", -2.0),
]
HEADER, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")

SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234", "1.234"),
    "thousands spaces": EUROPEAN.replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.25", '"1,234.25"'),
    "minus sign": CLEAN.replace(",-2", ",\u22122"),
    "capitals": HEADER.upper() + BODY,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "separators at the end": CLEAN.replace("\n", ",\n"),
    "titles": f"sep=,\nUse, by hour, by home, in kWh\n\nAccount,1337\nFrom,2024-01-01\n{CLEAN}",
    "details right above": f"Device,M1,Home\n{CLEAN}",
    "group names": f"Where,When,What\n{CLEAN}",
    "units": f"{HEADER},UTC,kWh\n{BODY}",
    "header repeated": HEADER + HEADER.join(LINES),
    "totals and notes": f"{CLEAN}\nTotal,,1232.75\nEstimates are marked\n",
    "rows repeated": CLEAN + BODY,
    "notes of two lines": HEADER.replace("\n", ",notes\n") + BODY.replace("5\n", '5,"a\nb"\n'),
    "zeros kept by a formula": CLEAN.replace("007", '="007"'),
    "accents apart": CLEAN.replace("é", "e\u0301", 1),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows code page": EUROPEAN.encode("cp1252"),
}


def workbook(**sheets):
    """The least of an xlsx file. A cell is text, a number, or (a day's number,) for a time."""

    def cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{value}</t></is></c>'
        if isinstance(value, tuple):
            return f'<c s="1"><v>{value[0]}</v></c>'
        return f"<c><v>{value}</v></c>"

    base = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    parts = {
        "_rels/.rels": f'<Relationships><Relationship Id="w" Type="{base}/officeDocument" '
        'Target="xl/workbook.xml"/></Relationships>',
        "xl/styles.xml": '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs>'
        "</styleSheet>",
    }
    names = links = ""
    for name, rows in sheets.items():
        names += f'<sheet name="{name}" r:id="{name}"/>'
        links += f'<Relationship Id="{name}" Type="{base}/worksheet" Target="worksheets/{name}"/>'
        data = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
        parts[f"xl/worksheets/{name}"] = f"<worksheet><sheetData>{data}</sheetData></worksheet>"
    parts["xl/workbook.xml"] = f'<workbook xmlns:r="{base}"><sheets>{names}</sheets></workbook>'
    parts["xl/_rels/workbook.xml.rels"] = f"<Relationships>{links}</Relationships>"
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, xml in parts.items():
            archive.writestr(path, xml)
    return content.getvalue()


def hourly(*values, header="time,kwh"):
    return f"{header}\n" + "".join(
        f"2024-01-01T{hour:02}:00Z,{value}\n" for hour, value in enumerate(values)
    )


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_readings(preview, how):
    assert preview(SAVED[how]).rows == READINGS


def test_preview_prints_a_clean_file_unchanged(preview):
    assert preview(CLEAN).output == CLEAN


def test_standard_input_is_read():
    assert CliRunner().invoke(main, ["preview", "-"], input=CLEAN).stdout == CLEAN


def test_another_code_page_is_read_when_named(preview):
    saved = CLEAN.replace("café", "дом").encode("cp1251")
    assert preview(saved, "--encoding cp1251").rows[0][0] == "дом"
    assert "unknown" in preview(saved, "--encoding nonsense").notes
    assert preview(CLEAN.encode("utf-16-le"), "--encoding utf-16-le").rows == READINGS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["°C", "€", "µ", "Zähler"])
def test_one_rare_character_is_read_rightly(preview, name, encoding):
    assert preview(CLEAN.replace("café", name).encode(encoding)).rows[0][0] == name


@pytest.mark.parametrize("shift", range(3))
def test_a_long_file_keeps_its_characters_and_line_numbers(preview, shift):
    rows = "".join(f"{'家' * 100},{1_700_000_000 + second},1\n" for second in range(8000))
    text = " " * shift + HEADER + rows
    assert {device for device, _, _ in preview(text).rows} == {"家" * 100}
    assert preview(f"{text}m1,1700000000,x\n").refusal.startswith("line 8002:")


def test_a_fleet_s_rows_keep_their_devices_across_a_long_file(preview):
    rows = "".join(
        f"meter-number-{meter},{1_700_000_000 + second},{meter}\n"
        for second in range(50)
        for meter in range(0, 3000 + second, 1 + second % 2)
    )
    shown = preview(HEADER + rows).rows
    assert len(shown) == rows.count("\n")
    assert all(device == f"meter-number-{value:.0f}" for device, _, value in shown)


def test_a_mark_is_settled_by_a_line_far_below(preview):
    rows = "".join(f"{1_700_000_000 + second};1.234;{'x' * 300}\n" for second in range(8000))
    assert set(preview(f"time;use;note\n{rows}1800000000;0,5\n").values) == {1234, 0.5}


def test_a_workbook_gives_its_times_to_the_second_and_its_numbers_as_they_are(preview):
    rows = [["Export"], ["meter", "time", "kWh"], [12, (45322.9583333,), 1.234], [12, (45323,), 2]]
    assert preview(workbook(Notes=[["Read me"]], Use=rows), "--timezone UTC").rows == [
        ("12", "2024-01-31T23:00:00Z", 1.234),
        ("12", "2024-02-01T00:00:00Z", 2),
    ]


def test_a_workbook_with_two_tables_needs_a_sheet(preview):
    content = workbook(Gas=[[1], [2]], Water=[[3], [4]])
    assert preview(content).refusal == "choose a sheet with --sheet: 'Gas', 'Water'"
    assert preview(content, "--sheet water").values == [3, 4]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no readings"),
        (HEADER, "no readings"),
        (hourly("?", ""), "no column of readings"),
        (b"PK\x03\x04 cut short", "damaged"),
        (bytes(range(256)) * 5, "--encoding"),
    ],
)
def test_a_file_without_readings_is_refused(preview, content, cause):
    assert cause in preview(content).refusal


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (hourly(1, "7.31 kWh"), 3, "not a plain number"),
        (hourly(1, "7.31e999"), 3, "not a plain number"),
        (hourly(0.5, '"7,31"'), 3, "decimal mark"),
        (hourly(1, 2, "7,31"), 4, "more cells"),
        (hourly(1) * 600 + "2024-01-02T00:00Z,7,31,7,31\n", 1201, "more cells"),
        (hourly('1,"open', 7.31, header="time,kwh,note"), 2, "quote"),
        (hourly(1) + "Subtotal,7.31\n" + hourly(1), 3, "no time"),
        (hourly(1) + hourly(7.31, header="time,gas"), 3, "no time"),
        (hourly(*[1] * 20) + "someday,7.31\n" * 11, 22, "no time"),
        (hourly(1) + "2024-01-01T00:00Z,7.31\n", 3, "time of line 2"),
        (hourly('1,"two\nlines"', "7.31x7,", header="time,kwh,note"), 4, "not a plain number"),
        (CLEAN + ",2024-01-31T22:00:00Z,7.31\n", 5, "a name is"),
        ("7.31.\n1\n2\n", 1, "not a plain number"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_refusal_names_the_line_and_the_cause_but_no_reading(preview, content, line, cause):
    outcome = preview(content)
    assert outcome.refusal.startswith(f"line {line}")
    assert cause in outcome.refusal
    assert "31" not in outcome.notes


def test_a_mark_before_three_digits_is_settled_by_the_file_or_by_an_option(preview):
    doubtful = "time;use\n2024-01-01 00:00;1.234\n2024-01-01 01:00;987\n"
    assert "line 2" in preview(doubtful).refusal
    assert preview(doubtful, "--decimal comma").values == [1234, 987]
    assert preview(doubtful, "--decimal point").values == [1.234, 987]
    assert preview(doubtful + "2024-01-01 02:00;0.125\n").values == [1.234, 987, 0.125]
    assert preview(doubtful.replace(";", ",")).values == [1.234, 987]
    assert "--decimal" in preview(hourly('"1,234"', 987)).refusal
    beside = "time;use;cost\n2024-01-01 00:00;1.234;0,5\n"
    assert preview(beside, "--value use").values == [1234]


def test_missing_readings_are_counted_and_not_shown(preview):
    outcome = preview(
        hourly("?", "", "NaN", 1, "#N/A", -9999, "off"), "--missing -9999 --missing off"
    )
    assert outcome.rows == [("", "2024-01-01T03:00:00Z", 1)]
    assert "not shown: 6" in outcome.notes


def test_columns_are_named_loosely_or_by_number_and_summed(preview):
    text = hourly("0.1,0.2,9", "1,,9", header="time,Low (kWh),High (kWh),Cost")
    assert "(2), 'High (kWh)' (3), 'Cost' (4); choose with --value" in preview(text).refusal
    assert preview(text, "--value low_kwh --value 3").values == [0.3]
    assert preview(text, "--value cost --multiply 0.001").values == [0.009, 0.009]
    assert "no column is called 'gas'" in preview(text, "--value gas").refusal
    assert "twice" in preview(text, "--value cost --value 4").refusal


def test_a_huge_reading_costs_the_others_no_digits(preview):
    assert preview(hourly(1e15, 125), "--multiply 0.001").values == [1e12, 0.125]


def test_a_column_that_starts_blank_is_not_passed_over(preview):
    rows = "".join(f"{1_700_000_000 + second},,0.3\n" for second in range(1100))
    assert "--value" in preview(f"time,kwh,gas\n{rows}1800000000,1,0.3\n").refusal


def test_rows_are_chosen_by_their_text(preview):
    text = "time,register,kwh\n2024-01-01,In day,1\n2024-01-01,Out day,2\n2024-01-02,In night,3\n"
    assert "--where" in preview(text).refusal
    assert preview(text, "--where 'register=in *'").values == [1, 3]
    assert preview(text, "--where 'register!=Out day' --where register!=*night").values == [1]
    assert preview(text, "--where register=gas").refusal == "no row passes --where"


@pytest.mark.parametrize("name", ["device", "Meter ID", "household", "LCLid"])
def test_a_column_of_devices_is_known_by_its_name(preview, name):
    text = f"{name},time,kwh\nm1,2024-01-01,1\nm2,2024-01-01,2\n"
    assert [device for device, _, _ in preview(text).rows] == ["m1", "m2"]


def test_numbers_are_not_taken_for_devices_unless_they_repeat_as_devices_do(preview):
    assert preview(hourly(5, 3, header="time,meter")).values == [5, 3]
    assert "--device" in preview(hourly("1,5", "2,3", header="time,id,kwh")).refusal
    assert "--value" in preview(hourly("1,5", "1,3", header="time,grid,solar")).refusal
    fleet = "time,meter,kwh\n2024-01-01,01,5\n2024-01-01,1,3\n"
    assert [device for device, _, _ in preview(fleet).rows] == ["01", "1"]


@pytest.mark.parametrize("name", ["=1+1", "-5", "@a", "'=a", "'a", "007", "NA", 'a,"b" c', "1.5"])
def test_a_device_name_is_safe_in_a_spreadsheet_and_survives_preview(preview, name):
    first = preview(hourly(1, 2), f"--device-name={shlex.quote(name)}")
    shown = first.rows[0][0]
    assert shown == escape_formula(name)
    assert shown[0] not in "=+-@"
    assert unescape_formula(shown) == name
    assert preview(first.output).output == first.output


@pytest.mark.parametrize(
    "text", ["0.5\n1.25\n3\n", "kWh\n0.5\n1.25\n3\n\n\n", "0,5\n1,25\n3\n", "Use\n0,5\n1,25\n3,0"]
)
def test_a_bare_column_fills_slots_from_zero(preview, text):
    assert preview(text).output == "device,index,value\n,0,0.5\n,1,1.25\n,2,3\n"


def test_a_bare_column_keeps_a_slot_for_each_missing_reading(preview):
    first = preview("#DIV/0!\n1\nNA\n2\n", "--start 10")
    assert first.rows == [("", "11", 1), ("", "13", 2)]
    assert preview(first.output).output == first.output


def test_an_empty_line_in_a_bare_column_needs_an_option(preview):
    assert preview("1\n\n2\n").refusal.startswith("line 2: an empty line")
    assert preview("1\n\n2\n", "--blank-lines missing").times == ["0", "2"]
    assert preview("1\n\n2\n", "--blank-lines skip").times == ["0", "1"]


def test_a_bare_column_that_may_be_two_needs_an_option(preview):
    assert "--decimal comma" in preview("1,5\n2,7\n3,4\n").refusal
    assert preview("1,5\n2,7\n3,4\n", "--decimal comma").values == [1.5, 2.7, 3.4]


def test_a_total_under_a_bare_column_is_refused(preview):
    assert preview("1\n2\n" * 5 + "15\n").refusal.startswith("line 11: this is the total")


def test_devices_without_times_are_each_numbered_from_zero(preview):
    rows = preview("device,value\na,1\nb,2\na,3\n").rows
    assert rows == [("a", "0", 1), ("a", "1", 3), ("b", "0", 2)]


def test_unreadable_dates_are_not_replaced_by_row_numbers(preview):
    assert "--time" in preview("jour,kwh\nlundi 1,5\nmardi 2,3\n").refusal


@pytest.mark.parametrize("header", ["Date/Time,Energy Consumed (Wh)\n", ""])
@pytest.mark.parametrize(
    ("form", "first"),
    [
        ("2024-05-20 {}:00:00 -0600", "2024-05-20T16:00:00Z"),
        ("2024-05-20 {}:00:00 -1000", "2024-05-20T20:00:00Z"),
        ("20.05.2024 {}.30", "2024-05-20T10:30:00"),
    ],
)
def test_the_end_of_a_time_is_no_number_with_a_decimal_comma(preview, header, form, first):
    rows = (f"{form.format(hour)},{value}\n" for hour, value in [(10, 164), (11, 77), (12, 250)])
    outcome = preview(header + "".join(rows))
    assert (outcome.times[0], outcome.values) == (first, [164, 77, 250])


def test_a_header_with_commas_keeps_a_table_from_being_split_at_spaces(preview):
    text = "hour,Wh\n2024-05-20 10,164\n2024-05-20 11,77\n2024-05-21 10,250\n"
    assert preview(text).values == [164, 77, 250]
