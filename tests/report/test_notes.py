import pytest

from tailwise.report.notes import extra_data

NOTHING = dict.fromkeys(["added", "relabelled", "left_out", "confirmed", "unusable"], 0)
NOTHING |= {"test_changed": 0, "new_classes": []}
POOL = {"images": 900, "used": 700, "without": 0.5, "with": 0.6, "checked_on": "val", "kept": True}


@pytest.mark.parametrize(
    ("metrics", "said"),
    [
        ({"labels": NOTHING}, "The labels file changed nothing."),
        ({"labels": NOTHING | {"left_out": 1}}, "The labels file left out 1 image."),
        (
            {"labels": NOTHING | {"added": 3, "relabelled": 2, "left_out": 1}},
            "added 3 images, relabelled 2 images and left out 1 image. Added images were chosen",
        ),
        ({"labels": NOTHING | {"test_changed": 2}}, "It changed 2 test images"),
        ({"unlabelled": POOL}, "700 of the 900 unlabelled images"),
        ({"unlabelled": POOL | {"kept": False, "with": 0.4}}, "40.0%, against 50.0% without"),
        ({"unlabelled": POOL | {"kept": False, "checked_on": None}}, "were not used"),
    ],
)
def test_what_the_extra_data_did(metrics, said):
    (note,) = extra_data({"labels": None} | metrics)
    assert said in note
