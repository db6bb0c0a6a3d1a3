"""Is the id that `train` guesses from file names right? Naming schemes laid on real images.

A guess is right if no true unit is in two of its groups. Road signs have five frames each, which
come ever nearer, so their place in the track changes the look as an angle or a magnification does.
"""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from benchmarks.common.data import embedded, labelled, true_units
from benchmarks.common.results import save
from tailwise.collection.grouping.name_ids import guess_name_id

SCHEMES = {
    "Subject first": "{unit} {side}",
    "Subject and a letter": "{unit}{letter}",
    "Subject and view, unparted": "p{unit}v{view}",
    "Subject numbered within its class": "subject{within}_{view}",
    "Subject after a word": "{side}_{unit}",
    "Track and frame": "fish_{unit:012}_{count:05}",
    "Tray and piece": "WOOD_{unit:02}_DORSAL.{view}",
    "Site and visit": "site{site}_visit{unit}_{view:04}",
    "Date first": "2024-{month:02}-{day:02}_{unit}_{view}",
    "Date first, one subject on several days": "202405{view:02}_{unit}",
    "Angles": "{label}{within}-{angle:03}-090",
    "Angle first": "{angle:03}_{unit}",
    "Magnification last": "{unit} {label} f right {zoom}.2x",
    "Magnification first": "{zoom}x_specimen{unit}_{count}",
    "Magnification and a counter": "{count:05}_{zoom}x",
    "Exposures": "scene{unit}_{exposure}ms",
    "Exposure and a counter": "{exposure}ms_{count:05}",
    "A counter": "IMG_{count:04}",
    "A counter, then the subject": "{count:04}_{unit}",
}


def named(images, truth, scheme):
    """The images under other names. `truth` numbers their units."""
    seen, within, entries = Counter(), defaultdict(dict), []
    for count, (entry, unit) in enumerate(zip(images.entries, truth.tolist(), strict=True)):
        view, mates = seen[unit], within[entry.label]
        seen[unit] += 1
        name = scheme.format(
            unit=unit + 100,
            within=mates.setdefault(unit, len(mates) + 1),
            label="".join(filter(str.isalpha, entry.label)),
            count=count,
            view=view,
            side=("left", "right", "top", "front", "back")[view % 5],
            letter="LRTFB"[view % 5],
            site=unit % 7,
            month=1 + unit % 12,
            day=1 + unit % 28,
            angle=22 * view,
            zoom=1 + view % 5,
            exposure=10 * 2 ** (view % 5),
        )
        entries.append(replace(entry, path=f"/{entry.label}/{name}.jpg"))
    return replace(images, entries=np.fromiter(entries, object))


def verdict(images, truth):
    if not (rule := guess_name_id(images)):
        return "none"
    groups = [rule.of(e.path, "", {}) or number for number, e in enumerate(images.entries)]
    units = len(set(truth.tolist()))
    if len(set(zip(truth.tolist(), groups, strict=True))) > units:
        return "**wrong**"
    return "the unit" if len(set(groups)) == units else "contains it"


def main(*, sets: tuple[str, ...] = ("signs", "lesions", "cameras", "sites")):
    columns = []
    for name in sets:
        images, units = embedded(labelled(name) / "train", find_bursts=False), true_units(name)
        truth = np.unique([units[entry.path] for entry in images.entries], return_inverse=True)[1]
        # A number that starts again in each class cannot name a unit that has several.
        own = truth * len(images.classes) + images.labels
        column = [
            verdict(named(images, truth, scheme), own if "{within}" in scheme else truth)
            for scheme in SCHEMES.values()
        ]
        columns.append([*column, verdict(images, truth)])
    rows = [list(row) for row in zip([*SCHEMES, "Their own names"], *columns, strict=True)]
    save("names", ["File names", *sets], rows)
