import numpy as np
import pytest

from lndm_pyg.io import Cloud, read_cloud, write_cloud

POINTS = [[1.5, 2, -3], [4, 5.25, 6], [7, 8, 9.125], [0, 1, 1]]
ROWS = "1.5,2,-3\n4,5.25,6\n7,8,9.125\n0,1,1\n"


def read_table(tmp_path, text):
    (tmp_path / "scan.csv").write_bytes(text.encode())
    return read_cloud(tmp_path / "scan.csv")


def format_rows(template):
    return "".join(
        template.format(*row.split(","), n=n) + "\n" for n, row in enumerate(ROWS.split(), 1)
    )


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "\ufeffX,Y,Z\r\n" + ROWS.replace("\n", "\r\n"),
        "Scan of 4 Jan 2027\n\nx,y,z\n,,\n" + ROWS.replace("\n", "\n\n,,\n"),
        "a chair scan\n4\n" + ROWS.replace(",", "  "),
        "# made by a scanner\n//X Y Z\n" + ROWS.replace(",", " ") + "# end\n",
        "sep=;\nx;y;z\n" + ROWS.replace(",", ";").replace(".", ","),
        ROWS.replace(",", "\t").replace(".", ","),
        ROWS.replace(",", " ").replace(".", ","),
        ROWS.replace(",", ", "),
        '"x","y","z"\n' + format_rows('"{}","{}","{}"').replace(".", ","),
        "Z (m),name,X (m),Y (m)\n" + format_rows("{2},wall {n},{0},{1}"),
        "id,Easting,Northing,Elevation\n" + format_rows("{n},{},{},{}"),
        ",0,1,2\n" + format_rows("{n},{},{},{}"),
        format_rows("{n} {} {} {}"),
        format_rows("p{n};{};{};{};"),
        "x,y,z\n" + ROWS + "nan,nan,nan\n",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert read_table(tmp_path, text).pos.tolist() == POINTS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS + "1,2\n", "line 5 has 2 values"),
        ("1,2x,3\n" + ROWS, "line 1: '2x'"),
        ("x;y;z\n1.234,5;2,5;3\n2,5;1;1\n", "line 2: '1.234,5'"),
        ("a,b,c,d\n" + format_rows("{},{},{},7"), "name the coordinates"),
        ("lon,lat,alt\n" + ROWS, "project them"),
        ("9\n" + ROWS, "declares 9 points"),
        ("x,y\n1,2\n", "no rows with three numbers"),
    ],
)
def test_ambiguous_table_is_rejected_with_its_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_table(tmp_path, text)


def test_text_stays_text_in_spreadsheet(tmp_path):
    write_cloud(tmp_path / "a.csv", Cloud(-np.eye(3), {"=name": np.array(["=1+1", "a,b", "c"])}))
    assert (tmp_path / "a.csv").read_text().splitlines()[:2] == [
        "x,y,z,'=name",
        "-1.0,-0.0,-0.0,'=1+1",
    ]
    assert read_cloud(tmp_path / "a.csv").fields["'=name"][1] == "a,b"
