"""Whether the map of `tailwise explain` shows what a model uses."""

import numpy as np
from PIL import Image
from scipy.special import expit

import tailwise
from benchmarks.common.data import data
from benchmarks.common.results import percent, save
from benchmarks.common.runs import RUNS, trained
from tailwise.data.images import load_pixels
from tailwise.prediction.explain.evidence import Seen, features_of
from tailwise.prediction.explain.explainer import Explainer

_ANIMALS = ("cougar_body", "elephant", "kangaroo", "llama", "emu")
_DRAWS = 3  # of the random fifth, for each image


def main(images: int = 20, sets: tuple[str, ...] = ("cameras", "leaves")):
    boxes = pasted_animals(RUNS / "pasted-animals")
    found = _explained(
        trained("pasted", RUNS / "pasted-animals"), RUNS / "pasted-animals", 2 * images
    )
    hits = [_peaks_inside(one.evidence, boxes[path]) for path, _, one in found]
    rows = [["pasted animals", len(hits), percent(np.mean(hits)), "", "", ""]]
    for name in sets:
        found = _explained(trained(name, data(name)), data(name), images)
        random = np.random.default_rng(0)
        falls = [_falls(path, explainer, one, random) for path, explainer, one in found]
        rows.append([name, len(falls), "", *map(percent, np.mean(falls, 0))])
    header = ["Data", "Right answers", "Peak on the animal, %", "Fall, top fifth hidden"]
    save("evidence", [*header, "Random cells", "The same shape elsewhere"], rows)


def _explained(run, folder, most):
    """Test images that the model gets right, in a seeded order. An empty frame has no subject."""
    predictor = tailwise.load(run)
    paths = [path for path in sorted(folder.glob("test/*/*")) if path.parent.name != "empty"]
    answers = zip(paths, predictor.predict(paths), strict=True)
    right = [path for path, answer in answers if answer["predicted"] == path.parent.name]
    explainer = Explainer(predictor, [])
    chosen = np.random.default_rng(0).permutation(right)[:most]
    return [(path, explainer, explainer.explain(str(path))) for path in chosen]


def _peaks_inside(evidence, box):
    grid = Image.fromarray(evidence.astype(np.float32))
    smooth = np.asarray(grid.resize((120, 120), Image.Resampling.BICUBIC))
    peak = (np.array(np.unravel_index(smooth.argmax(), smooth.shape))[::-1] + 0.5) / 120
    return bool(((box[0] <= peak) & (peak <= box[1])).all())


def _falls(path, explainer, explanation, random):
    """In the answer's probability, with the top fifth of the cells hidden and with two controls."""
    encoder, evidence, record = explainer.encoder, explanation.evidence, explanation.record
    ranks = np.argsort(np.argsort(-evidence, axis=None, kind="stable")).reshape(evidence.shape)
    top = ranks < round(evidence.size / 5)
    scattered = [random.permutation(top.ravel()).reshape(top.shape) for _ in range(_DRAWS)]
    moved = [np.roll(top, random.integers(len(top), size=2), (0, 1)) for _ in range(_DRAWS)]
    seen = Seen.of(load_pixels(path, encoder.image_size, encoder.resize))
    features = features_of(encoder, [*map(seen.hiding, [top, *scattered, *moved])])
    falls = record["confidence"] - expit(explainer.log_odds(features, record["predicted"]))
    return falls[0], *falls[1:].reshape(2, _DRAWS).mean(1)


def pasted_animals(folder, seed=1):
    """Photos of animals, 80 pixels long, at random places in empty frames of 256. Returns boxes."""
    random, boxes = np.random.default_rng(seed), {}
    for split, share in (("train", slice(0, None, 2)), ("test", slice(1, None, 2))):
        frames = sorted(data("cameras").glob(f"{split}/empty/*"))
        for name in _ANIMALS:
            (folder / split / name).mkdir(parents=True, exist_ok=True)
            for number, photo in enumerate(
                2 * sorted(data("caltech-photos").glob(f"{name}/*"))[share]
            ):
                frame = Image.open(frames[random.integers(len(frames))]).convert("RGB")
                animal = Image.open(photo).convert("RGB")
                animal.thumbnail((80, 80))
                corner = random.integers(np.subtract(frame.size, animal.size) + 1)
                frame.paste(animal, tuple(corner.tolist()))
                frame.save(path := folder / split / name / f"{number}.png")
                boxes[path] = np.array([corner, corner + animal.size]) / frame.size
    return boxes
