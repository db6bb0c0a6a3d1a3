"""Pascal VOC's XML, as its devkit, LabelImg, CVAT and Roboflow write it."""

from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from tailwise.data.formats.marks import BAD_BOX, Mark, around, box_of
from tailwise.data.formats.sidecar import Labels, SidecarFormat
from tailwise.data.formats.split_names import split_named
from tailwise.data.manifest import clean_text
from tailwise.data.paths.file_index import composed, parts_of
from tailwise.data.paths.locations import Box
from tailwise.data.paths.namesakes import stem_of
from tailwise.data.paths.walking import Parts
from tailwise.data.tables.xml_text import parse_xml

# The tasks divide the images differently, and Main is that of classes and boxes.
_TASKS = (("main",), (), ("segmentation",))
_TRUST = ("train", "val", "test", "trainval")  # of the lists that name one image


class Voc(SidecarFormat):
    name, suffixes = "Pascal VOC", (".xml", "")  # ImageNet's subsets have no extension

    def labels_in(self, file: Path) -> Labels:
        top = parse_xml(self.text_of(file).lstrip())
        if top.tag != "annotation":
            raise ValueError("is not an <annotation>")
        size = [top.findtext(f"size/{side}", "").strip() for side in ("width", "height")]
        # Only the objects themselves count, and not their parts, such as a person's hands.
        marks = [
            Mark(clean_text(one.findtext("name", "")), _box(one, size))
            for one in top.findall("object")
            if one.findtext("deleted", "").strip() != "1"
        ]
        return Labels(marks, top.findtext("filename", ""))

    def splits(self, images: list[Parts]) -> dict[Parts, str]:
        """Each `ImageSets` folder speaks of the images below its parent."""
        lists = defaultdict[Parts, dict[Parts, list[Parts]]](lambda: defaultdict(list))
        for parts in self.walk.passed_over:
            folders = [name.lower() for name in parts[:-1]]
            if "imagesets" in folders and split_named(stem_of(parts[-1])):
                at = folders.index("imagesets")
                lists[parts[:at]][tuple(folders[at + 1 :])].append(parts)
        found = {}
        for home, tasks in lists.items():
            listed = self._listed(next((tasks[task] for task in _TASKS if task in tasks), []))
            for parts in (parts for parts in images if parts[: len(home)] == home):
                path = (*(composed(name).lower() for name in parts[:-1]), stem_of(parts[-1]))
                tails = (path[cut:] for cut in range(len(path)))
                if split := next(filter(None, map(listed.get, tails)), ""):
                    found[parts] = split
        return found

    def _listed(self, files: list[Parts]) -> dict[Parts, str]:
        def trust(parts: Parts) -> int:
            stem = stem_of(parts[-1])
            return _TRUST.index(stem if stem in _TRUST else split_named(stem))

        listed: dict[Parts, str] = {}
        for parts in sorted(files, key=trust):
            for line in filter(None, self.lines_of(self.walk.root.joinpath(*parts))):
                for written in (line, line.split()[0]):  # a number may follow the name
                    *folders, name = parts_of(written.lower()) or [""]
                    key = (*folders, stem_of(f"{name}.txt"))
                    listed.setdefault(key, split_named(stem_of(parts[-1])))
        return listed


def _box(one: Element, size: list[str]) -> Box | None:
    """The first pixel is 1, and both edges belong to the box."""

    def numbers(element: Element, *names: str) -> list[float]:
        return [float(element.findtext(name, "").replace(",", ".")) for name in names]

    try:
        if (box := one.find("bndbox")) is not None:
            corners = [numbers(box, "xmin", "ymin"), numbers(box, "xmax", "ymax")]
        # MIT's LabelMe writes outlines in an otherwise similar file.
        elif not (corners := [numbers(point, "x", "y") for point in one.findall("polygon/pt")]):
            return None
    except ValueError:
        return BAD_BOX
    x, y, width, height = around(corners)
    if not (width or height):
        return BAD_BOX
    left, top = max(x - 1, 0), max(y - 1, 0)
    return box_of((left, top, x + width - left, y + height - top), False, size)
