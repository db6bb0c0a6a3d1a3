import os
import shutil

import numpy as np
import pytest
import torch
from helpers import picture, read_rows, write_folder
from PIL import Image
from pyarrow import parquet
from shortcuts import run_command, train_only

import tailwise
from tailwise import TailwiseError
from tailwise.collection.features import chunk_encoding, extraction
from tailwise.collection.features.extraction import extract
from tailwise.config import resolve
from tailwise.data import images, previews
from tailwise.data.audit import scan
from tailwise.data.paths import locations
from tailwise.learning.backbones.catalog import create_backbone
from tailwise.learning.torch_encoder import best_encoder, usual_readout
from tailwise.training import splitting


@pytest.fixture(autouse=True)
def _empty_store(tmp_path, monkeypatch):
    monkeypatch.setenv("TAILWISE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def options(tiny_vit):
    return {"backbone": tiny_vit, "image_size": 16}


@pytest.fixture
def encoder(options):
    return best_encoder(
        usual_readout(create_backbone(resolve(options))), "float32", torch.device("cpu")
    )


@pytest.fixture
def files(tmp_path):
    return sorted(write_folder(tmp_path / "data", {"a": 7, "b": 5}).glob("*/*"))


def extracted(encoder, files, **more):
    (chunk,) = extract(encoder, [(file, None) for file in files], **more)
    return chunk


def test_an_interrupted_pass_continues_and_content_is_found_under_any_name(encoder, files):
    def stop_after_five(count):
        done.append(count)
        if sum(done) == 5:
            raise KeyboardInterrupt

    done = []
    with pytest.raises(KeyboardInterrupt):
        extracted(encoder, files, advance=stop_after_five)
    whole = extracted(encoder, files)
    again = extracted(encoder, [shutil.copy(file, f"{file}.copy") for file in files[::-1]])
    assert (whole.computed, again.computed) == (7, 0)
    assert np.array_equal(again.features, whole.features[::-1])


def test_a_file_that_changes_as_it_is_read_never_poisons_the_store(encoder, files, monkeypatch):
    first, other = files[0].read_bytes(), files[-1].read_bytes()

    def swap_then_read(location, read_once=locations.read_once):
        files[0].write_bytes(other)
        return read_once(location)

    with monkeypatch.context() as patch:
        patch.setattr(locations, "read_once", swap_then_read)
        assert extracted(encoder, files[:1]).failures == [extraction.CHANGED]
    files[0].write_bytes(first)
    from_file, from_pixels = extracted(encoder, [files[0], Image.open(files[0])]).features
    torch.testing.assert_close(from_file, from_pixels)


def test_files_that_change_or_go_after_the_scan_are_skipped_and_listed(
    files, options, tmp_path, monkeypatch
):
    def meddle(*_):
        files[0].unlink()
        picture("a", np.random.default_rng(9)).save(files[1])

    monkeypatch.setattr(splitting, "fill_store", meddle)
    assert train_only(tmp_path / "data", tmp_path / "run", epochs=1, **options)["images"] == 10
    reasons = [row["reason"] for row in read_rows(tmp_path / "run/manifest.csv")]
    assert reasons[:3] == ["file not found", extraction.CHANGED, ""]


def test_a_large_jpeg_is_decoded_once_and_its_copies_and_damage_are_found(
    options, tmp_path, monkeypatch
):
    data, random, exif = tmp_path / "data", np.random.default_rng(0), Image.Exif()
    exif[0x010F] = "another camera"
    for label in "ab":
        (data / label).mkdir(parents=True)
        for number in range(2):
            (photo := picture(label, random, side=1024)).save(data / label / f"{number}.jpg")
    photo.save(data / "b/copy.jpg", exif=exif)
    (data / "b/cut.jpg").write_bytes((data / "a/0.jpg").read_bytes()[:5000])
    decoded, decode = [], images.decode

    def noted(source, min_side, *more):
        if not min_side or min_side >= images.SMALLEST_DRAFT:  # not the glance for shortcuts
            decoded.append(os.path.relpath(source, data))
        return decode(source, min_side)

    for module in (images, scan, chunk_encoding, previews):
        monkeypatch.setattr(module, "decode", noted)
    train_only(data, tmp_path / "run", epochs=1, **options)
    assert len(decoded) == len(set(decoded)) == 6
    found = tailwise.inspect(data)
    assert found["duplicates"] == [[str(data / "b/1.jpg"), str(data / "b/copy.jpg")]]
    assert [file["path"] for file in found["skipped"]] == [str(data / "b/cut.jpg")]


def test_an_interrupted_scan_keeps_its_progress(files, tmp_path, monkeypatch):
    probed, probe = [], scan._probe

    def noted(path, *arguments):
        if path == str(files[-1]) and "stopped" not in probed:
            raise KeyboardInterrupt
        probed.append(path)
        return probe(path, *arguments)

    monkeypatch.setattr(scan, "decoding_threads", lambda: 1)
    monkeypatch.setattr(scan, "_probe", noted)
    with pytest.raises(KeyboardInterrupt):
        tailwise.inspect(tmp_path / "data")
    probed[:] = ["stopped"]
    assert tailwise.inspect(tmp_path / "data")["images"] == 12
    assert probed == ["stopped", str(files[-1])]


def test_embed_writes_what_the_model_reads(files, options, tmp_path, cli):
    run, out = tmp_path / "run", tmp_path / "out.npz"
    train_only(tmp_path / "data", run, epochs=1, precision="int8", **options)
    (tmp_path / "data/a/bad.png").touch()
    assert "left out: 1" in cli("embed", tmp_path / "data", "--out", out, "--run", run)[1]
    tailwise.embed(files, tmp_path / "out.parquet", precision="int8", **options)
    model, table = tailwise.load(run), parquet.read_table(tmp_path / "out.parquet").to_pydict()
    with np.load(out, allow_pickle=False) as written:
        assert written["paths"].tolist() == table["path"] == list(map(str, files))
        assert written["features"].tolist() == table["features"] == model.embed(files).tolist()
    exact = tailwise.load(run, precision="float32").embed(files)
    assert 0 < np.abs(exact - model.embed(files)).max() < 0.1
    with pytest.raises(TailwiseError, match="empty file"):
        model.embed(tmp_path / "data/a/bad.png")
    assert tailwise.embed(files[:2], out, run=run)["images"] == 2
    np.savez(out, mine=[1])
    with pytest.raises(TailwiseError, match="overwrite=True"):
        tailwise.embed(files, out, run=run)


def test_two_processes_share_an_embedding(encoder, files, tiny_vit, tmp_path):
    network = ["--backbone", tiny_vit, "--image-size", 16, "--precision", "float32"]
    out, shared = tmp_path / "out.npz", ["--device", "cpu", "--devices", 2]
    status, _, errors = run_command("embed", *files, "--out", out, *shared, *network)
    assert status == 0, errors
    expected = extracted(encoder, map(Image.open, files)).features
    assert np.load(out)["features"] == pytest.approx(expected, abs=1e-5)
