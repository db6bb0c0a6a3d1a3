"""Where a hierarchy of classes comes from."""

import json

import pytest
from helpers import write_folder
from hypothesis import given
from hypothesis import strategies as st

from tailwise import TailwiseError
from tailwise.config import DataOptions
from tailwise.data.reading import read_training_data
from tailwise.data.taxonomy.taxonomy_table import read_taxonomy, taxonomy_of_names
from tailwise.data.taxonomy.tree import Taxonomy

CLASSES = ["Quercus_alba", "Quercus_robur", "Fagus_sylvatica"]
TABLE = """Class,Genus,Family
quercus alba,Quercus,Fagaceae
Quercus_robur,Quercus,
Fagus_sylvatica,Fagus,Fagaceae
Acer_rubrum,Acer,Sapindaceae
"""


def read(tmp_path, text, classes=CLASSES, **more):
    (tmp_path / "taxa.csv").write_text(text, encoding="utf-8")
    return read_taxonomy(tmp_path / "taxa.csv", "", classes, **more)


def test_a_table_may_spell_loosely_leave_gaps_and_have_other_classes(tmp_path):
    oak = ["Quercus", "Fagaceae"]
    lineages = dict(zip(CLASSES, [oak, oak, ["Fagus", "Fagaceae"]], strict=True))
    assert read(tmp_path, TABLE) == Taxonomy(["genus", "family"], lineages)
    assert read(tmp_path, "\ufeff" + TABLE.replace(",", ";")).lineages == lineages
    noted = TABLE.replace("Family", "Family,Notes").replace("Quercus,\n", "QUERCUS,,checked\n")
    assert read(tmp_path, noted).lineages == lineages


def test_class_may_also_be_a_rank(tmp_path):
    text = "class,genus,class\nfox,Vulpes,Mammalia\nowl,Strix,Aves\n"
    assert read(tmp_path, text, ["fox", "owl"]).ranks == ["genus", "class"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE.replace("Fagus_s", "Fagus_z"), "no row for 'Fagus_sylvatica'"),
        (
            TABLE.replace("Quercus,\n", "Quercus,Rosaceae\n"),
            "genus 'Quercus' is in more than one family: 'Fagaceae', 'Rosaceae'",
        ),
        (TABLE + "Quercus_robur,Fagus,\n", "rows for 'Quercus_robur' that disagree"),
        ("class\nQuercus_alba\n", "no ranks"),
        ("name,genus\na,b\n", "no class column"),
    ],
)
def test_a_faulty_table_names_the_fault(tmp_path, text, message):
    with pytest.raises(TailwiseError, match=message):
        read(tmp_path, text)


def test_a_class_that_review_added_needs_no_row(tmp_path):
    assert read(tmp_path, TABLE, [*CLASSES, "new"], optional={"new"}).lineages["new"] == ["", ""]


def test_names_give_the_genus_and_show_which_classes_are_one():
    found = taxonomy_of_names(["quercus_alba", "Quercus sp.", "Acer rubrum", "Acer", "empty"])
    assert [row[0] for row in found.lineages.values()] == ["Quercus", "Quercus", "Acer", "Acer", ""]
    assert found.broad_classes == {"Quercus sp.": 0, "Acer": 0}
    castes = taxonomy_of_names(["Bombus_lucorum_queen", "Bombus_lucorum_male", "Apis_mellifera"])
    assert castes.lineages["Bombus_lucorum_male"] == ["Bombus lucorum", "Bombus"]
    with pytest.raises(TailwiseError, match="such as Quercus_alba"):
        taxonomy_of_names(["cat", "dog"])


def found_in(data, **options):
    manifest = read_training_data(data, DataOptions(**options))
    return Taxonomy.found(manifest.lineages, manifest.class_counts())


def test_folders_above_the_classes_are_ranks_unless_classes_recur_in_them(tmp_path):
    write_folder(tmp_path / "trees", {"oaks/alba": 1, "oaks/robur": 1, "beeches/sylvatica": 1})
    found = found_in(tmp_path / "trees", class_level=2)
    assert found.lineages == {"alba": ["oaks"], "robur": ["oaks"], "sylvatica": ["beeches"]}
    sites = {"north/fox": 1, "north/owl": 1, "north/elk": 1, "south/fox": 1, "south/hare": 1}
    assert found_in(write_folder(tmp_path / "sites", sites), class_level=2) is None


def test_coco_gives_its_ranks_and_a_genus_may_be_in_two_kingdoms(tmp_path):
    rows = [
        ("Morus alba", "Morus", "Moraceae"),
        ("Morus nigra", "Morus", "Moraceae"),
        ("Ficus carica", "Ficus", "Moraceae"),
        ("Morus bassanus", "Morus", "Sulidae"),
    ]
    write_folder(tmp_path, {"x": 4})
    document = {
        "images": [{"id": n, "file_name": f"x/0-{n}.png"} for n in range(4)],
        "annotations": [{"id": n, "image_id": n, "category_id": n} for n in range(4)],
        "categories": [
            {"id": n, "name": name, "family": family, "genus": genus, "supercategory": "life"}
            for n, (name, genus, family) in enumerate(rows)
        ],
    }
    (tmp_path / "coco.json").write_text(json.dumps(document))
    found = found_in(tmp_path / "coco.json")
    assert found.ranks == ["genus", "family"]
    assert found.lineages["Morus nigra"] == ["Morus (Moraceae)", "Moraceae"]
    assert found.shared_rank("Morus alba", "Morus bassanus") is None


def test_camtrap_dp_gives_its_ranks(tmp_path):
    names = ["Anas crecca", "Anas acuta", "Anas", "Cygnus olor", "Vulpes vulpes"]
    write_folder(tmp_path, {"x": 5})
    media = "".join(f"{n},d{n},x/0-{n}.png\n" for n in range(5))
    (tmp_path / "media.csv").write_text("mediaID,deploymentID,filePath\n" + media)
    seen = "".join(f"{n},d{n},{name}\n" for n, name in enumerate(names))
    (tmp_path / "observations.csv").write_text("mediaID,deploymentID,scientificName\n" + seen)
    taxa = [
        {"scientificName": name, "taxonRank": "species" if " " in name else "genus"}
        | {"family": "Canidae" if "Vulpes" in name else "Anatidae"}
        for name in names
    ]
    resources = [{"name": name, "path": f"{name}.csv"} for name in ("media", "observations")]
    package = {"resources": resources, "taxonomic": taxa}
    (tmp_path / "datapackage.json").write_text(json.dumps(package))
    found = found_in(tmp_path / "datapackage.json")
    assert found.lineages["Anas acuta"] == ["Anas", "Anatidae"]
    assert found.broad_classes == {"Anas": 0}


ANIMALS = {
    "name": "fox wolf cat tit pecker",
    "id": "1 2 3 4 5",
    "genus": "Vulpes Canis Felis Parus Dendrocopos",
    "species": "vulpes lupus catus major major",
    "family": "Canidae Canidae Felidae Paridae Picidae",
    "order": "Carnivora Carnivora Carnivora Passeriformes Piciformes",
    "class": "Mammalia Mammalia Mammalia Aves Aves",
}


@given(st.permutations(list(ANIMALS)))
def test_known_ranks_and_the_classes_may_come_in_any_order(tmp_path_factory, columns):
    rows = zip(*([column, *ANIMALS[column].split()] for column in columns), strict=True)
    text = "\n".join(map(",".join, rows))
    found = read(tmp_path_factory.mktemp("taxa"), text, ANIMALS["name"].split())
    assert found.ranks == ["species", "genus", "family", "order", "class"]
    assert found.lineages["tit"] == ["Parus major", "Parus", "Paridae", "Passeriformes", "Aves"]


@pytest.mark.parametrize(
    ("text", "ranks"),
    [
        ("kind,group,label\nx,y,a\nx,y,b", ["group", "kind"]),
        ("id,label,group,kind\n1,a,y,x\n2,b,y,x", ["group", "kind"]),
        ("label,Order,clade,Family\na,x,y,z\nb,x,y,z", ["family", "clade", "order"]),
        ("genus,family,order\ng,a,x\nh,a,x\ni,b,x", ["order"]),
    ],
)
def test_other_layouts(tmp_path, text, ranks):
    assert read(tmp_path, text, ["a", "b"]).ranks == ranks


@pytest.mark.parametrize(
    ("text", "taxon"),
    [
        ('"class","area"\n"a","EU"\n"NA",NA', ""),
        ('"class","area"\n"a","EU"\n"NA","NA"', "NA"),
        ("class,area\na,EU\nNA,NA", ""),
        ("class,area\na,EU\nNA,#N/A", ""),
    ],
)
def test_a_missing_value_is_no_taxon(tmp_path, text, taxon):
    assert read(tmp_path, text, ["a", "NA"]).lineages["NA"] == [taxon]
