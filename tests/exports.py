"""One small survey, written in every format as its tool or its specification lays it out."""

import csv
import io
import json
from typing import NamedTuple

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from helpers import picture
from label_files import BOX, FRAME, labelme, put, voc, xmp, yolo
from PIL import Image
from pydicom import Dataset, uid

FRACTIONS = (0.25, 0.25, 0.2, 0.4)


class Shot(NamedTuple):
    id: str
    label: str
    site: str
    split: str
    pixels: Image.Image


class Export(NamedTuple):
    data: object
    options: dict
    has: set  # of groups, splits and boxes
    pool: object = None  # what `predict` takes, if it is not `data`


_random = np.random.default_rng(0)
SHOTS = [
    Shot(f"im{n:02}", label, f"s{n % 3}", "test" if n >= 10 else "train", picture(label, _random))
    for n, label in enumerate(["fox"] * 6 + ["roe deer"] * 4 + ["fox", "roe deer"])
]
WRITERS = {}


def export(*has):
    def register(write):
        def written(root):
            data, *rest = found if isinstance(found := write(root), tuple) else (found, {})
            return Export(data, rest[0], set(has), *rest[1:])

        WRITERS[write.__name__] = written
        return write

    return register


def save(root, name="{id}.png", shots=SHOTS, framed=False):
    """Returns each shot with its name."""
    for shot in shots:
        (path := root / name.format(**shot._asdict())).parent.mkdir(parents=True, exist_ok=True)
        frame = Image.new("RGB", FRAME, "green")
        frame.paste(shot.pixels, BOX[:2])
        (frame if framed else shot.pixels).save(path, "PNG")
    return [(shot, name.format(**shot._asdict())) for shot in shots]


def table(path, header, rows, delimiter=","):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([header.split(), *rows])
    return path


def document(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content, indent=1))
    return path


def of(split):
    return [shot for shot in SHOTS if shot.split == split]


@export()
def class_folders(root):
    save(root, "{label}/{id}.png")
    return root


@export("splits")
def prefixed_split_folders(root):
    save(root, "seg_{split}/seg_{split}/{label}/{id}.png")
    return root


@export("splits")
def splits_inside_classes(root):
    save(root, "{label}/{split}/{id}.png")
    return root


@export("groups")
def nested_folders(root):
    save(root, "Mammalia/{label}/{site}_{id}.png")
    return root, {"class_level": 2, "group_pattern": r"(s\d)_"}


@export("groups")
def dicom_folders(root):
    for shot in SHOTS:
        file = Dataset()
        file.SOPClassUID, file.PatientID = uid.SecondaryCaptureImageStorage, shot.site
        file.set_pixel_data(np.asarray(shot.pixels), "RGB", 8)
        (root / shot.label).mkdir(exist_ok=True)
        name = shot.id + (".dcm" if shot.label == "fox" else "")
        file.save_as(root / shot.label / name, enforce_file_format=True)
    return root


@export("groups", "splits")
def workbook(root):
    book = openpyxl.Workbook()
    book.active.append(["File", "Species", "Group", "Subset"])
    for shot, name in save(root):
        book.active.append([name, shot.label, shot.site, shot.split.title()])
    book.save(root / "t.xlsx")
    return root / "t.xlsx"


@export("groups", "splits")
def json_lines(root):
    rows = (
        {"file_name": name, "label": s.label, "group": s.site, "is_test": s.split == "test"}
        for s, name in save(root)
    )
    (root / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return root / "t.jsonl"


@export("splits")
def hugging_face(root):
    for split in ("train", "test"):
        rows = [(name, s.label) for s, name in save(root / split, shots=of(split))]
        table(root / split / "metadata.csv", "file_name label", rows)
    return root


@export("splits")
def hugging_face_with_one_table(root):
    rows = [(name, s.label) for s, name in save(root, "data/{split}/{id}.png")]
    table(root / "metadata.csv", "file_name label", rows)
    return root


@export("splits")
def hugging_face_parquet(root):
    names = ["roe deer", "fox"]
    features = {"image": {"_type": "Image"}, "kind": {"_type": "ClassLabel", "names": names}}
    shards = {"train-00000": SHOTS[:5], "train-00001": SHOTS[5:10], "test-00000": of("test")}
    (root / "data").mkdir()
    for shard, shots in shards.items():
        rows = []
        for shot in shots:
            shot.pixels.save(content := io.BytesIO(), "PNG")
            image = {"bytes": content.getvalue(), "path": f"{shot.id}.png"}
            rows.append({"image": image, "kind": names.index(shot.label)})
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        content = pa.Table.from_pylist(rows).replace_schema_metadata(metadata)
        pq.write_table(content, root / "data" / f"{shard}-of-00002.parquet", row_group_size=2)
    return root


@export("groups")
def parquet_of_paths(root):
    rows = [
        {"image": {"bytes": None, "path": n}, "label": s.label}
        for s, n in save(root, "{site}/{id}.png")
    ]
    kinds = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    schema = pa.schema([("image", kinds), ("label", pa.string())])
    pq.write_table(pa.Table.from_pylist(rows, schema), root / "t.parquet")
    return root / "t.parquet", {"group_pattern": r"^s\d"}


@export()
def kaggle(root):
    for number, shots in enumerate((SHOTS[:7], SHOTS[7:])):
        save(root / f"images/part_{number}", shots=shots)
    table(root / "sample_submission.csv", "id label", [("im00", "0")])
    table(root / "train.csv", "image_id dx", [(s.id, s.label) for s in SHOTS])
    return root


@export("splits")
def roboflow(root):
    for split in ("train", "test"):
        shots = save(root / split, shots=of(split))
        rows = (f"{name}, {s.label == 'fox':d}, {s.label != 'fox':d}, 0" for s, name in shots)
        header = "filename, fox, roe deer, Unlabeled"
        (root / split / "_classes.csv").write_text("\n".join([header, *rows]))
    return root


@export()
def ecotaxa(root):
    header = "object_id img_file_name object_annotation_status object_annotation_category"
    rows = [(s.id, name, "validated", s.label) for s, name in save(root, "img/{id}.png")]
    return table(root / "ecotaxa_export.tsv", header, [["[t]"] * 4, *rows], "\t")


@export("groups")
def timelapse(root):
    shots = [shot._replace(id=f"IMG_{n // 3}") for n, shot in enumerate(SHOTS)]
    save(root, "{site}/card/{id}.png", shots)
    rows = [("study", f"{s.id}.png", f"{s.site}\\card", s.label) for s in shots]
    data = table(root / "TimelapseData.csv", "RootFolder File RelativePath Species", rows)
    return data, {"group_pattern": "^([^/]+)/"}


@export()
def label_studio_csv(root):
    shots = save(root / "media", "upload/1/0a1b2c3d-{id}.png")
    rows = [(1, 1, json.dumps({"choices": [s.label]}), f"/data/{name}") for s, name in shots]
    data = table(root / "export.csv", "annotation_id annotator choice image", rows)
    return data, {"root": str(root / "media")}


@export()
def label_studio_json_min(root):
    shots = save(root, "my photos/{id}.png")
    served = "/data/local-files/?d="
    rows = [{"image": served + n.replace(" ", "%20"), "choice": s.label} for s, n in shots]
    return document(root / "export.json", rows)


@export("boxes")
def label_studio_json(root):
    def made(label, **more):
        box = dict(zip(("x", "y", "width", "height"), 100 * np.array(FRACTIONS), strict=True))
        value = box | {"rotation": 0, "rectanglelabels": [label]}
        return {"result": [{"from_name": "kind", "value": value}], **more}

    tasks = [
        {
            "data": {"image": f"/data/upload/3/0a1b2c3d-{shot.id}.png"},
            "annotations": [made(shot.label), made("owl", was_cancelled=True)],
            "predictions": [made("owl")],
        }
        for shot, _ in save(root, "originals/{id}.png", framed=True)
    ]
    return document(root / "export.json", tasks)


@export("boxes", "splits")
def cvat(root):
    save(root, "images/{split}/{id}.png", framed=True)
    images = "".join(
        f'<image name="{s.id}.png" subset="{s.split.title()}" width="80" height="40">'
        f'<box label="{s.label}" xtl="20.0" ytl="10.0" xbr="36.0" ybr="26.0"/></image>'
        for s in SHOTS
    )
    (root / "annotations.xml").write_text(f"<annotations><meta/>{images}</annotations>")
    return root, {}, root / "annotations.xml"


@export("boxes", "splits")
def yolo_by_split(root):
    for shot, _ in save(root, "{split}/images/{id}.png", framed=True):
        put(root / shot.split / f"labels/{shot.id}.txt", yolo(int(shot.label == "fox")))
    put(root / "data.yaml", "train: ../train/images\ntest: ../test/images\nnames: [roe deer, fox]")
    return root


@export("boxes", "splits")
def yolo_outlines(root):
    for shot, _ in save(root, "images/{split}/{id}.png", framed=True):
        put(root / f"labels/{shot.split}/{shot.id}.txt", yolo(int(shot.label == "fox"), True))
    config = "train: images/train\ntest: images/test\nnames:\n  0: roe deer\n  1: fox"
    return put(root / "survey.yaml", config)


@export("boxes", "splits")
def pascal_voc(root):
    for shot, _ in save(root, "JPEGImages/{id}.png", framed=True):
        put(root / f"Annotations/{shot.id}.xml", voc(shot.label))
    for split in ("train", "test"):
        put(root / f"ImageSets/Main/{split}.txt", "\n".join(shot.id for shot in of(split)))
    return root


@export("boxes", "splits")
def labelme_files(root):
    for shot, _ in save(root, "{split}/{id}.png", framed=True):
        put(root / shot.split / f"{shot.id}.json", labelme(shot.label))
    return root


@export()
def keywords(root):
    for shot, name in save(root):
        put(root / f"{name}.xmp", xmp(f"Species|{shot.label}", f"Site|{shot.site}"))
    return root


def coco_of(shots, fields=lambda shot: {}, **annotation):
    return {
        "annotations": [
            {"image_id": s.id, "category_id": int(s.label == "fox"), **annotation} for s, _ in shots
        ],
        "images": [{"id": s.id, "file_name": name, **fields(s)} for s, name in shots],
        "categories": [{"id": 1, "name": "fox"}, {"id": 0, "name": "roe deer"}],
    }


@export("boxes")
def coco(root):
    shots = save(root / "train2017", framed=True)
    # Annotated at twice the size at which the images were downloaded.
    content = coco_of(shots, lambda s: {"width": 160, "height": 80}, bbox=[2 * n for n in BOX])
    return document(root / "annotations/instances_train2017.json", content)


@export("groups")
def coco_camera_traps(root):
    content = coco_of(save(root, "{site}/{id}.png"), lambda s: {"location": s.site, "seq_id": s.id})
    return document(root / "cct.json", content)


def package(root, media, observations, **more):
    tables = {"media": media, "observations": observations, **more}
    for name, (header, rows) in tables.items():
        table(root / f"{name}.csv", header, rows)
    resources = [{"name": name, "path": f"{name}.csv"} for name in tables]
    return document(root / "datapackage.json", {"resources": resources})


@export("groups", "boxes")
def camtrap_dp(root):
    media = [(s.id, s.site, name) for s, name in save(root, "media/{id}.png", framed=True)]
    header = "mediaID deploymentID observationLevel observationType scientificName"
    seen = [(s.id, s.site, "media", "animal", s.label, *FRACTIONS) for s in SHOTS]
    observations = (f"{header} bboxX bboxY bboxWidth bboxHeight", seen)
    package(root, ("mediaID deploymentID filePath", media), observations)
    return root


@export("groups")
def camtrap_dp_by_event(root):
    hours = {shot.id: f"2020-05-30T{n:02}:" for n, shot in enumerate(SHOTS)}
    media = [(s.id, s.id, name, hours[s.id] + "00:02Z") for s, name in save(root)]
    header = "deploymentID mediaID eventStart eventEnd observationLevel scientificName"
    seen = [
        (s.id, "NA", hours[s.id] + start, hours[s.id] + end, "event", label)
        for s in SHOTS
        for start, end, label in (("00:00Z", "00:02Z", s.label), ("00:03Z", "09:00Z", "owl"))
    ]
    places = ("deploymentID locationID", [(s.id, s.site) for s in SHOTS])
    media = ("mediaID deploymentID filePath timestamp", media)
    return package(root, media, (header, seen), deployments=places)


@export("boxes")
def table_of_boxes(root):
    rows = [(name, *FRAME, s.label, 20, 10, 36, 26) for s, name in save(root, framed=True)]
    return table(root / "t.csv", "filename width height class xmin ymin xmax ymax", rows)


@export("boxes")
def megadetector(root):
    found = [
        {"category": "1", "conf": 0.9, "bbox": FRACTIONS},
        {"category": "1", "conf": 0.3, "bbox": [0, 0, 0.1, 0.1]},
        {"category": "2", "conf": 0.9, "bbox": [0, 0, 0.2, 0.2]},
    ]
    shots = save(root / "photos", "{label}/{id}.png", framed=True)
    results = {
        "images": [{"file": name.replace("/", "\\"), "detections": found} for _, name in shots],
        "detection_categories": {"1": "animal", "2": "person"},
        "info": {"detector_metadata": {"typical_detection_threshold": 0.8}},
    }
    return root / "photos", {"boxes": str(document(root / "md.json", results))}


@export("groups", "splits")
def pandas_frame(root):
    import pandas as pd

    rows = [(root / name, s.label, s.site, s.split, np.nan) for s, name in save(root)]
    frame = pd.DataFrame(rows, columns=["path", "label", "site", "split", 7], index=range(5, 17))
    return frame.astype({"label": "category"}), {"group_column": "site"}


@export("groups")
def polars_frame(root):
    import polars as pl

    rows = [{"image": name, "species": s.label, "group": s.site} for s, name in save(root)]
    return pl.DataFrame(rows), {"root": str(root)}
