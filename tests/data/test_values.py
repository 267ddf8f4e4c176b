"""Cells that stand for an ordered quantity, or for none."""

import numpy as np
import pytest

from constructor.data.load import from_arrays
from constructor.errors import InputError


def table(cells, separator=","):
    rows = (f'"{cell}"{separator}{at}{separator}{at % 2}\n' for at, cell in enumerate(cells))
    return f"v{separator}n{separator}label\n" + "".join(rows)


def days(*dates):
    return np.array(dates, "datetime64[D]").astype(int).tolist()


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["3.5%", "-12 %", "0", "100%"], "number", [0.035, -0.12, 0, 1]),
        (["3,5 %", "12\xa0%"], "number", [0.035, 0.12]),
        (["%45", "%7"], "number", [0.45, 0.07]),
        (["$1,202.50", "-$3", "$-4", "($5.25)", "$ (6)"], "number", [1202.5, -3, -4, -5.25, -6]),
        (["$1,200", "$850"], "number", [1200, 850]),
        (["$.50", "$2", "$ -"], "number", [0.5, 2, 0]),
        (["1.234,50 €", "€ 7", "5,- €", "3,20- €"], "number", [1234.5, 7, 5, -3.2]),
        (["CHF 1'200.50", "CHF 3.-"], "number", [1200.5, 3]),
        (["R$ 1.500,25", "R$ 3,00"], "number", [1500.25, 3]),
        (["₹1,23,456", "₹500"], "number", [123456, 500]),
        (["1 200 kr", "35 kr."], "number", [1200, 35]),
        (["Rs. 500", "Rs.20"], "number", [500, 20]),
        (["12 USD", "USD 13"], "number", [12, 13]),
        (["￥500", "¥20"], "number", [500, 20]),
        (["(3.5)", "2", "412-"], "number", [-3.5, 2, -412]),
        (["1.5 kg", "2kg"], "number", [1.5, 2]),
        (["1 year", "3 years"], "number", [1, 3]),
        (["21 °C", "-3℃"], "number", [21, -3]),
        (["54 m²", "120 m²"], "number", [54, 120]),
        (["1.5 cubits", "2 cubits"], "number", [1.5, 2]),
        (["8:05", "23:59:30.5", "00:00"], "time", [29100, 86370.5, 0]),
        (["12:30 AM", "12:30 pm", "1pm", "9.15 a.m."], "time", [1800, 45000, 46800, 33300]),
        (["8h30", "9 h 05", "10.15 Uhr", "11 Uhr"], "time", [30600, 32700, 36900, 39600]),
        (["08:00:00Z", "08:00:00+01:00"], "time", [28800, 25200]),
        (["1 day, 2:00:00", "0 days 00:01:00", "30:00:00"], "time", [93600, 60, 108000]),
        (["1h 30m", "45 min", "2h"], "time", [5400, 2700, 7200]),
        (["PT1H30M", "P1DT2S"], "time", [5400, 86402]),
        (["9:15", "10:30"], "time", [33300, 37800]),
        (["USD 12", "USD 30"], "number", [12, 30]),
        (["5 m", "7 m"], "number", [5, 7]),
        (["Jan 24", "Dez 23"], "date", days("2024-01", "2023-12")),
        (["1:23.5", "0:59.25"], "time", [83.5, 59.25]),
        (["2024-01", "2023/12", "2022M03"], "date", days("2024-01", "2023-12", "2022-03")),
        (["1/2024", "12-2023"], "date", days("2024-01", "2023-12")),
        (["01.2024", "12.2023"], "date", days("2024-01", "2023-12")),
        (["Jan 2024", "Dec-23", "March, 2022"], "date", days("2024-01", "2023-12", "2022-03")),
        (["März 2024", "août 2023", "enero de 2022"], "date", days("2024-03", "2023-08", "2022")),
        (["2024年3月", "2023 Aug", "2022-Mar"], "date", days("2024-03", "2023-08", "2022-03")),
        (["2024-Q2", "Q4 2023", "2024-W02"], "date", days("2024-04", "2023-10", "2024-01-08")),
        (["Wed, 31st Jan 2024", "2. Mai 2023"], "date", days("2024-01-31", "2023-05-02")),
        (["31.01.24", "02.05.23"], "date", days("2024-01-31", "2023-05-02")),
        (["31JAN2024", "2023年5月2日"], "date", days("2024-01-31", "2023-05-02")),
        (["Jan", "december", "Sept."], "month", [1, 12, 9]),
        (["Okt", "Mrz", "Juni"], "month", [10, 3, 6]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) and isinstance(value[0], str) else "",
)
def test_an_ordered_quantity_is_read_as_one(read, read_for, cells, kind, values):
    built = read(table(cells), dtype="float64")
    assert (built.schema.columns[0].kind, built.X[:, 0].tolist()) == (kind, values)
    for cell, value in zip(cells, values, strict=True):
        assert read_for(built, table([cell])).X[0, 0] == value
    alone = read(table(cells), dtype="float64", drop="n")
    assert read_for(alone, "\n".join(["v", *cells])).X[:, 0].tolist() == values
    rows = [{"v": cell} for cell in cells]
    assert from_arrays(rows, range(len(rows)), dtype="float64").X[:, 0].tolist() == values
    assert read(table(cells), categorical="v").schema.columns[0].kind == "category"


@pytest.mark.parametrize(
    "cells",
    [
        ["3A", "4B", "3B"],
        ["2WD", "4WD"],
        ["1st", "2nd", "3rd"],
        ["R1", "R2"],
        ["1.6 TDI", "2.0 TSI", "1.2 MPI"],
        ["April", "June", "Bob"],
        ["08:00-10:00", "10:00-12:00"],
        ["4711-03", "4712-04"],
        ["16:9", "4:3"],
        ["16:10", "16:9", "21:10"],
        ["1:10", "1:20", "1:50"],
        ["50:50", "60:40"],
        ["2008-09", "2009-10"],
        ["2010-11", "2011-12", "2012-13"],
        ["Jan 15", "Mar 12", "Dec 25"],
        ["set", "out"],
        ["PHP5", "PHP7"],
        ["1.4 TSI", "1.6 TDI", "2.0 TDI"],
        ["1", "none", "unknown"],
        ["1.2.10", "1.4.11"],
        ["-", "+"],
        ["none", "unknown", "some"],
        ["true", "false", "unknown"],
    ],
    ids=lambda cells: cells[0],
)
def test_codes_and_words_stay_categories(read, cells):
    assert sorted(read(table(cells)).schema.columns[0].categories) == sorted(cells)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$5", "$6", "€7"], "line 4.*the unit '€', but other cells have the unit '\\$'"),
        (["5%", "6%", "7"], "line 4.*no unit, but other cells have the unit '%'"),
        (["5", "6", "7%"], "line 4.*the unit '%', but other cells have no unit"),
        (["5 kg", "6 kg", "7 lb"], "line 4.*one unit"),
        (["1.5k", "2k", "3M"], "line 4.*one unit"),
        (["1:02:03", "1:10:00", "59:30"], "line 4.*hours or minutes"),
        (["2024-01", "2024-02", "2024-13"], "line 4.*not a date"),
        (["24-01-13", "23-05-02"], "--dates day-first, month-first or year-first"),
        (["1.200 €", "850 €"], "'1.200 €'.*--decimal"),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_column_in_two_units_or_with_two_readings_is_an_error(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(table(cells))


@pytest.mark.parametrize(
    "mark", ["-", "--", "\u2014", ".", "..", "none", "n.a.", "N.A", "\\N", "k.A.", "(null)", "nil"]
)
@pytest.mark.parametrize("cells", [["1.5", "2"], ["5%", "6%"], ["2024-01-02"] * 2, ["8:00"] * 2])
def test_a_mark_among_values_is_missing_with_a_note(read, read_for, cells, mark):
    built = read(table([mark, *cells, mark, mark]))
    assert np.isnan(built.X[:, 0]).tolist() == [True, False, False, True, True]
    assert f"Read as missing: 'v' ({mark!r})." in built.notes
    assert np.isnan(read_for(built, table([mark])).X[0, 0])


@pytest.mark.parametrize("separator", ";\t|")
def test_points_that_may_group_thousands_are_a_question(read, separator):
    text = table(["640", "2.300", "14.750"], separator)
    with pytest.raises(InputError, match=r"line 3.*'2\.300'.*--decimal point or comma"):
        read(text)
    assert read(text, decimal="comma").X[:, 0].tolist() == [640, 2300, 14750]
    assert read(table(["640", "2.300", "0.750"], separator)).X[2, 0] == 0.75


def test_a_column_with_both_marks_settles_the_others(read):
    dataset = read("a;b;label\n1.500,5;2.300;p\n3;640;q\n")
    assert dataset.X.tolist() == [[1500.5, 2300], [3, 640]]


@pytest.mark.parametrize(
    ("old", "options", "new", "values"),
    [
        (["640,5", "1.300,25"], {}, ["2.400"], [2400]),
        (["640,5", "1,25"], {}, ["1,125"], [1.125]),
        (["640,5 €", "1,25 €"], {}, ["2.400 €", "3"], [2400, 3]),
        (["640", "2.300"], {"decimal": "comma"}, ["2.400"], [2400]),
        (["640.5", "1.25"], {}, ["2,400"], [2400]),
        (["640.5", "1.25"], {}, ["640", "2.500"], [640, 2.5]),
        (["640,5", "1,25"], {}, ["2.500", "0.5"], [2.5, 0.5]),
        (["640.5", "1.25"], {}, ["$3.50"], [3.5]),
        (["13/01/1970", "14/01/1970"], {}, ["01/02/1970"], [31]),
        (["01/13/1970", "01/14/1970"], {}, ["01/02/1970"], [1]),
        (["01/13/1970", "01/14/1970"], {}, ["01/02/1970", "13/01/1970"], [31, 12]),
        (["01/02/1970", "01/03/1970"], {"dates": "day-first"}, ["01/02/1970"], [31]),
        (["70-01-02", "70-01-03"], {"dates": "year-first"}, ["01/01/13"], days("2001-01-13")),
        (["Jan", "Feb"], {}, ["3", "Dezember"], [3, 12]),
    ],
)
def test_a_model_settles_what_a_new_file_leaves_open(read, read_for, old, options, new, values):
    built = read(table(old, ";"), **options)
    assert read_for(built, table(new, ";")).X[:, 0].tolist() == values


def test_whole_numbers_remember_the_tables_mark_and_a_file_can_show_another(read, read_for):
    built = read("a;b;label\n0,5;640;p\n1,5;950;q\n")
    new = read_for(built, "a;b\n1;2.500\n")
    assert new.X.tolist() == [[1, 2500]]
    assert "'b' (decimal comma). --decimal overrides that." in new.notes[-1]
    assert read_for(built, "a,b\n0.5,2.500\n").X.tolist() == [[0.5, 2.5]]
    assert read_for(built, "a;b\n1;2.500\n", decimal="point").X.tolist() == [[1, 2.5]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (["5%", "6%"], "5", "no unit, but the model's data had the unit '%'"),
        (["5", "6"], "5%", "the unit '%', but the model's data had no unit"),
        (["$5", "$6"], "€5", "the unit '€', but the model's data had the unit '\\$'"),
        (["5 kg", "6 kg"], "5 lb", "the unit 'lb'"),
        (["5.5k", "6k"], "5500", "no unit"),
        (["5", "6"], "2,400", "--decimal"),
        (["8:00", "9:00"], "0.5", "not a time"),
        (["2024-01-02", "2024-01-03"], "45322", "format it as a date"),
    ],
)
def test_a_model_refuses_a_cell_that_it_could_misread(read, read_for, old, new, message):
    with pytest.raises(InputError, match=f"line 2, column 'v'.*{message}"):
        read_for(read(table(old)), table([new]))


def test_a_unit_may_move_from_the_name_to_the_cells(read, read_for):
    built = read("length (cm),label\n1,p\n2,q\n")
    assert read_for(built, "length (cm)\n1.5 cm\n").X.tolist() == [[1.5]]
    assert read_for(built, "length (cm)\n1,5\n2,5\n").X.tolist() == [[1.5], [2.5]]


def test_one_column_of_dates_with_times_is_not_libsvm(read, read_for):
    built = read("at,label\n1970-01-02 06:00,p\n1970-01-03 12:00,q\n")
    assert read_for(built, "at\n1970-01-02 06:00\n").X.tolist() == [[1.25]]


def test_a_word_processors_signs_match_plain_ones(read, read_for):
    built = read(table(["O'Hare", "Orly"]))
    assert read_for(built, table(["O\u2019Hare", "\uff2frly"])).X[:, 0].tolist() == [0, 1]
