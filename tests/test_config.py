import pytest
import tomli_w

from tailwise import TailwiseError
from tailwise.config import resolve
from tailwise.runs.run import options_given


def test_flags_override_a_recipe_which_overrides_the_mode():
    options = resolve(options_given({"lr": 0.5}, "cifar-lt"))
    assert (options.lr, options.epochs, options.backbone) == (0.5, 200, "resnet32")


@pytest.mark.parametrize("recipe", ["small-lt", "cifar-lt", "imagenet-lt", "inaturalist"])
def test_given_options_are_a_recipe(tmp_path, recipe):
    given = options_given({"seed": 4}, recipe)
    (tmp_path / "mine.toml").write_text("\ufeff" + tomli_w.dumps(given), encoding="utf-8")
    assert resolve(options_given({}, tmp_path / "mine.toml")) == resolve(given)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"epochs": 0}, "--epochs must be a whole number"),
        ({"lr": float("nan")}, "--lr must be a number"),
        ({"flip": "no"}, "true or false"),
        ({"augment": ["blur"]}, "one of resized-crop"),
        ({"sampler": "smote", "mode": "full"}, "SMOTE"),
        ({"head": "linear", "contrastive": "proco"}, "shares nothing trainable"),
        ({"head": "linear", "loss": "ldam"}, "--head cosine"),
        ({"pretrained": False}, "--mode full"),
        ({"backbone": "pixels", "mode": "adapter"}, "no network"),
        ({"augment": ["flip"]}, "cannot augment"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(given, message):
    with pytest.raises(TailwiseError, match=message):
        resolve(given)


@pytest.mark.parametrize(
    ("given", "second"),
    [
        ({}, "none"),
        ({"alpha": 2.0}, "proco"),
        ({"alpha": 2.0, "head": "linear"}, "none"),
        ({"mode": "adapter"}, "proco"),
        ({"mode": "full", "contrastive": "none"}, "none"),
    ],
)
def test_the_second_branch_runs_where_the_backbone_trains_or_an_option_is_for_it(given, second):
    assert resolve(given).contrastive == second
