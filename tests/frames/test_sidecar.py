import pytest

from rheedd.errors import InputError
from rheedd.frames.sidecar import Sidecar, read_sidecar, write_sidecar

EXPECTED = Sidecar(start_time=1798859000.125, stage_deg=12.5, wafer="Cé 1234")
TEXT = '{\r\n "start_time": 1798859000.125,\r\n "stage_deg": 12.5,\r\n "wafer": "Cé 1234"\r\n}\r\n'


def read(folder, content, name="a.b.json"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_sidecar(folder / "a.b.MP4")


def test_it_is_optional_and_is_read_as_written(tmp_path):
    assert read_sidecar(tmp_path / "a.mp4") is None
    write_sidecar(tmp_path / "a.mp4", EXPECTED)
    assert read_sidecar(tmp_path / "a.mp4") == EXPECTED


def test_a_folder_of_stills_has_one_beside_it(tmp_path):
    (tmp_path / "run 1.5").mkdir()
    (tmp_path / "run 1.5.json").write_text(TEXT, encoding="utf-8")
    assert read_sidecar(tmp_path / "run 1.5") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_as_windows_saves_it(tmp_path, encoding):
    assert read(tmp_path, TEXT.encode(encoding), "a.b.JSON") == EXPECTED


@pytest.mark.parametrize("start_time", ['"1798859000.125"', '"2027-01-02T04:03:20.125+01:00"'])
def test_a_time_may_be_text(tmp_path, start_time):
    assert read(tmp_path, TEXT.replace("1798859000.125", start_time)) == EXPECTED


def test_a_wafer_loses_its_padding(tmp_path):
    assert read(tmp_path, r'{"wafer": " C\u00a012 \u0000"}').wafer == "C 12"
    assert read(tmp_path, '{"wafer": ""}').wafer is None


def test_a_wafer_may_be_a_number_and_other_notes_are_ignored(tmp_path):
    assert read(tmp_path, '{"wafer": 1234, "end_time": 5, "stage_rpm": 1}') == Sidecar(wafer="1234")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"stage_deg": NaN}', "stage_deg.*finite"),
        ('{"stage_deg": true}', "stage_deg.*number"),
        ('{"stage_deg": "12,5"}', "stage_deg.*number"),
        ('{"stage_deg": 1, "stage_deg": 2}', "twice"),
        ('{"StageDeg": 1}', "is 'stage_deg' meant"),
        ('{"start_time": 1798859000125}', "milliseconds"),
        ('{"start_time": "2027-01-02 04:03:20"}', "time zone"),
        ('{"time_uncertainty_s": -1}', "time_uncertainty_s"),
        ('{"wafer": "C1",}', "not JSON.*line 1"),
        ("[1]", "one JSON object"),
        ("[" * 20000, "recursion"),
        (" " * 70000, "limit"),
        (TEXT.encode("cp1252"), "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_one_is_refused_with_its_name_and_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"a\.b\.json: .*{cause}"):
        read(tmp_path, content)
