import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tailwise import TailwiseError, load_image
from tailwise.data.paths.locations import Box, Location, file_of, identify, parse, stamp

NOISE = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


def encoded(pixels):
    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


@given(
    st.text("a#=&/ ", min_size=1),
    st.none() | st.tuples(st.integers(0, 99), st.text("a#&x ")),
    st.none()
    | st.builds(
        Box,
        *[st.integers(-9, 4000)] * 4,
        st.just(False),
        st.sampled_from([None, (8, 6)]),
        st.none(),
    ),
    st.none() | st.integers(0, 99_000).map(lambda milliseconds: milliseconds / 1000),
)
def test_a_location_reads_back(file, cell, box, time):
    place = Location(file, *(cell or (None, "")), box, time)
    assert parse(str(place)) == place


@pytest.mark.parametrize(
    "part", ["6,4,30,20", "percent:10,10,50,50", "12,8,60,40&size=120x80", "5.8,4.1,30.1,19.8"]
)
def test_a_box_is_those_pixels(tmp_path, part):
    (path := tmp_path / "a.png").write_bytes(encoded(NOISE))
    box = f"{path}#xywh={part}"
    assert np.array_equal(load_image(box), NOISE[4:24, 6:36])
    assert (file_of(box), stamp(box)) == (str(path), stamp(str(path)))
    assert not {*identify(box)} & {*identify(str(path)), *identify(f"{path}#xywh=1,1,9,9")}


def test_boxes_that_do_not_fit(tmp_path):
    (path := tmp_path / "a.png").write_bytes(encoded(NOISE))
    assert np.array_equal(load_image(f"{path}#xywh=-5,30,99,99"), NOISE[30:])
    for part, reason in {"60,0,9,9": "outside", "0,0,9,9&size=50x50": "drawn on a 50x50"}.items():
        with pytest.raises(TailwiseError, match=reason):
            load_image(f"{path}#xywh={part}")


def test_a_real_file_of_that_name_wins(tmp_path):
    (tmp_path / "a.png").write_bytes(encoded(NOISE))
    (odd := tmp_path / "a.png#xywh=0,0,5,5").write_bytes(encoded(NOISE[:9]))
    assert (load_image(odd).size, file_of(str(odd))) == ((60, 9), str(odd))


def test_a_small_box_of_a_large_jpeg_keeps_its_detail(tmp_path):
    frame = Image.new("RGB", (2400, 2048))
    frame.paste(Image.fromarray(NOISE), (800, 800))
    frame.save(path := tmp_path / "a.jpg")
    whole = np.asarray(Image.open(path))
    assert np.array_equal(load_image(f"{path}#xywh=800,800,60,40", 512), whole[800:840, 800:860])
    assert load_image(f"{path}#xywh=percent:0,0,75,75", 512).size == (900, 768)


def test_a_box_follows_the_orientation_unless_its_size_says_otherwise(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(NOISE).save(path := tmp_path / "a.jpg", exif=exif)
    as_stored = np.asarray(Image.open(path))
    assert np.array_equal(load_image(f"{path}#xywh=2,4,10,30"), np.rot90(as_stored, -1)[4:34, 2:12])
    sideways = load_image(f"{path}#xywh=2,4,10,30&size=60x40")
    assert np.array_equal(sideways, np.rot90(as_stored[4:34, 2:12], -1))


def test_parquet_rows_in_any_order(tmp_path):
    cells = [encoded(NOISE[: row + 1]) for row in range(9)]
    columns = {"image": [{"bytes": cell, "path": None} for cell in cells], "a b": cells[::-1]}
    pq.write_table(pa.table(columns), path := tmp_path / "t.parquet", row_group_size=4)
    assert [load_image(f"{path}#row={row}").height for row in (8, 0, 5, 3)] == [9, 1, 6, 4]
    assert load_image(f"{path}#row=0&column=a%20b&xywh=0,0,7,99").size == (7, 9)
    (tmp_path / "a.png").write_bytes(cells[5])
    assert identify(f"{path}#row=5") == identify(str(tmp_path / "a.png"))
    with pytest.raises(TailwiseError, match="no such row"):
        load_image(f"{path}#row=9")
    pq.write_table(pa.table({"image": cells[::-1]}), path)
    assert load_image(f"{path}#row=0").height == 9
