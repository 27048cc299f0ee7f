import pytest

from rheedd.report.summary import as_text, passes_s
from rheedd.results import Analysis, Segment

NAMES = {"[110]": 0, "[1-10]": 90}


def analysis(azimuth_deg, rate_deg_s, **more):
    fit = {
        "status": "locked",
        "azimuth_deg": azimuth_deg,
        "rate_deg_s": rate_deg_s,
        "uncertainty_deg": 0.12,
    } | more
    return Analysis(
        video="a.mp4", time_s=2.0, frames=1188, segments=[Segment(time_s=2, end_s=66, **fit)], **fit
    )


@pytest.mark.parametrize(("rate_deg_s", "expected"), [(6, [3, 33, 63]), (-6, [31, 61]), (0, [])])
def test_passes(rate_deg_s, expected):
    assert passes_s(analysis(174, rate_deg_s), 0) == pytest.approx(expected)


def test_a_lock_reads_in_the_growers_names():
    assert as_text(analysis(174, 6), NAMES).splitlines() == [
        "a.mp4: locked",
        "  Azimuth    174.00° ± 0.12° at 2.00 s, which is -6.00° from [110]",
        "  Rotation   +1.0000 rpm (+6.000°/s)",
        "  On [110]   at 3.00 s, 33.00 s, 63.00 s",
        "  On [1-10]  at 18.00 s, 48.00 s",
        "  Frames     1188",
    ]


def test_an_ambiguous_fit_never_names_one_axis():
    text = as_text(analysis(84, 6, status="ambiguous", period_deg=90, reason="alike"), NAMES)
    assert "modulo 90°" in text and text.count("[110]") == text.count("[110] or [1-10]") == 2


def test_a_name_cannot_steer_the_terminal():
    assert as_text(Analysis(video="\x1b[2Ja\n.mp4"), NAMES).startswith("?[2Ja?.mp4: no lock")
