"""Von Mises-Fisher samples on the sphere at several concentrations, and their fitted kappa."""

import torch
from matplotlib.figure import Figure

from tailwise import vmf

torch.manual_seed(0)
figure = Figure(figsize=(12, 3.4), layout="constrained")
panels = figure.subplots(1, 4, subplot_kw={"projection": "3d"})
for axes, kappa in zip(panels, (0, 3, 20, 200), strict=True):
    z = vmf.VonMisesFisher(torch.tensor([1.0, -1.0, 1.0]), kappa).sample((1000,))
    axes.scatter(*z.T, s=2)
    axes.set(title=f"kappa = {kappa}", xlim=(-1, 1), ylim=(-1, 1), zlim=(-1, 1), aspect="equal")
    print(f"kappa {kappa}: fitted {vmf.fit(z, exact=True).concentration:.1f}")
figure.savefig("sphere.png")
