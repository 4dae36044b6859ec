"""What a release has made public stays. Add a release's new lines to the list; remove none."""

from pathlib import Path

from tests.released.surface import surface


def test_no_released_name_argument_or_flag_has_gone():
    released = Path(__file__).with_name("surface.txt").read_text().splitlines()
    assert len(released) > 500
    assert sorted(set(released) - set(surface())) == []
