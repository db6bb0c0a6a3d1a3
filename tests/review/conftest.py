import pytest
from review_site import Site


@pytest.fixture
def site(tmp_path, tmp_path_factory):
    return Site(tmp_path, tmp_path_factory)
