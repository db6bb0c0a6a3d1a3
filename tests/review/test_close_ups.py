"""The page enlarges the subject where the model looks closer."""

import io

import numpy as np
from PIL import Image
from playwright.sync_api import expect
from review_browsing import go_to, press, reviewing, settle
from shortcuts import train_only
from specks import tiny_dinov2, write_specks


def bright_share(page, selector):
    """Return how much of a picture the subject fills. Nothing else in these scenes is bright."""
    address = page.locator(selector).evaluate("image => image.src")
    pixels = np.asarray(Image.open(io.BytesIO(page.request.get(address).body())).convert("RGB"))
    return (pixels.max(2) > 130).mean()


def test_cards_and_the_full_size_view_enlarge_the_subject(site, tmp_path):
    write_specks(tmp_path / "train", [70, 30, 20, 10], seed=0)
    write_specks(tmp_path / "pool", [1, 1, 1, 1], seed=1)
    site.run, site.pool = tmp_path / "closer", tmp_path / "pool"
    train_only(tmp_path / "train", site.run, **tiny_dinov2(tmp_path / "vit"), precision="int8")
    with site.served(), reviewing(site) as page:
        press(page, "7")
        expect(page.locator("#heading h2")).to_contain_text("error")
        settle(page)
        go_to(page, "empty1000.png")
        assert page.locator(".cursor img").evaluate("image => image.naturalWidth") == 128
        go_to(page, "ant1000.png")
        enlarged = bright_share(page, ".cursor img")
        press(page, "v")
        assert enlarged > 3 * (whole := bright_share(page, ".cursor img")) > 0
        press(page, "f")
        assert bright_share(page, "#viewer .subject") == enlarged
        assert bright_share(page, "#viewer .stage img") == whole
