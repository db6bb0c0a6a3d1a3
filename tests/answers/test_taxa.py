"""Answers at a wider rank."""

import numpy as np
import pytest

from tailwise.answers.taxa import Taxa
from tailwise.data.taxonomy.tree import Taxonomy

LINEAGES = {
    "alba": {"genus": "Quercus", "family": "Fagaceae"},
    "robur": {"genus": "Quercus"},
    "Quercus sp.": {},
    "sylvatica": {"genus": "Fagus", "family": "Fagaceae"},
    "rubrum": {"genus": "", "family": "Sapindaceae"},
    "empty": {},
}


@pytest.mark.parametrize(
    ("probabilities", "least", "expected"),
    [
        ([0.92, 0.05, 0, 0.01, 0.01, 0.01], 0.9, ("alba", "species", 0.92)),
        ([0.5, 0.45, 0, 0.03, 0.01, 0.01], 0.9, ("Quercus", "genus", 0.95)),
        ([0.5, 0.45, 0, 0.03, 0.01, 0.01], 0.97, ("Fagaceae", "family", 0.98)),
        ([0.5, 0.45, 0, 0.03, 0.01, 0.01], 0.5, ("alba", "species", 0.5)),
        ([0.4, 0, 0, 0, 0.3, 0.3], 0.9, (None, None, None)),
        ([0, 0, 0, 0, 0, 1], 0.9, ("empty", "class", 1)),
        # Classes without a genus are not one genus.
        ([0, 0, 0, 0, 0.5, 0.5], 0.9, (None, None, None)),
        # The genus is no rival of its species, but is never taken for one.
        ([0.57, 0.03, 0.4, 0, 0, 0], 0.9, ("alba", "species", 0.95)),
        ([0.04, 0, 0.96, 0, 0, 0], 0.9, ("Quercus", "genus", 1)),
    ],
)
def test_the_narrowest_taxon_that_is_likely_enough(probabilities, least, expected):
    taxa = Taxa(Taxonomy.checked(LINEAGES, ""), list(LINEAGES))
    answers = np.argmax([probabilities], 1)
    (fields,) = taxa.fields(taxa.probabilities(np.array([probabilities]), answers), answers, least)
    assert tuple(fields.values()) == pytest.approx(expected)
