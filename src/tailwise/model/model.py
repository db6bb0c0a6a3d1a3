"""A trained model: everything that prediction needs."""

from dataclasses import dataclass, replace

from PIL import Image

from tailwise.model.classifier import Classifier
from tailwise.model.network import Network
from tailwise.model.templates import template_pictures


@dataclass(kw_only=True)
class Model(Classifier):
    network: Network

    def read_in(self, precision: str) -> "Model":
        """Another arithmetic shifts all features alike, so drift is then judged without them."""
        if precision == self.network.precision or not self.baseline:
            return self
        return replace(self, baseline=self.baseline.of_appearance())

    def templates(self) -> dict[str, Image.Image]:
        """Each class's weights as a picture; empty unless this is a linear model on pixels."""
        if self.network.spec.name != "pixels" or self.scorer.head.spec.kind != "linear":
            return {}
        size, weight = self.network.spec.image_size, self.scorer.head.linear_map()[0]
        return dict(zip(self.classes, template_pictures(weight, size), strict=True))
