"""A graph must give a model the very pixels that Pillow does."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto
from PIL import Image

from tailwise.collection.features.views import enlarged
from tailwise.data.images import fitted
from tailwise.model.graph import Graph
from tailwise.model.resize_graph import PictureNodes
from tailwise.model.runtime import open_session

SIDE = 24
SIZES = st.tuples(st.integers(4, 150), st.integers(4, 150))


def noise(size):
    return Image.fromarray(
        np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype="u1")
    )


def through_a_graph(picture, build):
    graph = Graph(int8=False)
    floats = graph.op("Cast", build(PictureNodes(graph, "images")), to=TensorProto.FLOAT)
    model = graph.model(graph.op("Flatten", floats), None, 3 * SIDE**2)
    session = open_session(model.SerializeToString(), one_image=True)
    (row,) = session.run(None, {"images": np.asarray(picture)[None]})
    return row.reshape(SIDE, SIDE, 3).transpose(2, 0, 1)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(SIZES.map(sorted).map(lambda size: size[::-1]), st.sampled_from(["whole", "center-crop"]))
def test_it_fits_a_picture_as_pillow_does(size, resize):
    found = through_a_graph(noise(size), lambda nodes: nodes.fitted(SIDE, resize))
    np.testing.assert_array_equal(found, fitted(noise(size), SIDE, resize))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(SIZES)
def test_it_crops_as_pillow_does(size):
    low, high = np.array(size) // 3, np.array(size) - 1
    corners = low, high, [SIDE, SIDE]
    found = through_a_graph(noise(size), lambda nodes: nodes.resized(*map(nodes.number, corners)))
    np.testing.assert_array_equal(found, enlarged(noise(size), (*low, *high), SIDE))
