"""A saved model predicts in the arithmetic that it was fitted and scored in."""

import pytest
from helpers import read_rows
from shortcuts import train_only

import tailwise


@pytest.mark.parametrize(("asked", "used"), [("bf16", "bf16"), ("auto", "float32")])
def test_predictions_are_those_that_were_scored(data, tiny_vit, tmp_path, monkeypatch, asked, used):
    fast_at_bf16 = {"cpu_name": "AMD EPYC", "avx512_bf16": True}
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: fast_at_bf16)
    options = {"backbone": tiny_vit, "image_size": 16, "pooling": False, "find_bursts": False}
    train_only(data, run := tmp_path / "run", precision=asked, **options)
    assert tailwise.load(run).encoder.precision == used
    tailwise.predict(run, data / "test", tmp_path / "p.csv")
    scored, predicted = (
        {row["path"]: float(row["confidence"]) for row in read_rows(table)}
        for table in (run / "predictions.csv", tmp_path / "p.csv")
    )
    assert predicted == pytest.approx(scored, abs=1e-4)
    assert tailwise.export(run, tmp_path / "model.onnx")["precision"] == "float32"
