"""A linear SVM against softmax, plain and logit-adjusted, on long-tailed points in the plane."""

from matplotlib.figure import Figure
from sklearn.datasets import make_blobs
from sklearn.inspection import DecisionBoundaryDisplay

from tailwise.sklearn import LongTailClassifier

x, y = make_blobs([300, 60, 10], centers=[(0, 0), (3, 0), (1.5, 2.5)], random_state=0)
figure = Figure(figsize=(12, 4), layout="constrained")
losses = ("hinge", "cross-entropy", "logit-adjusted")
for axes, loss in zip(figure.subplots(1, 3), losses, strict=True):
    model = LongTailClassifier(loss, head="linear").fit(x, y)
    DecisionBoundaryDisplay.from_estimator(model, x, response_method="predict", ax=axes, alpha=0.3)
    axes.scatter(*x.T, c=y, s=12)
    axes.set_title(loss)
    print(f"{loss}: finds {(model.predict(x[y == 2]) == 2).sum()} of the 10 rarest points")
figure.savefig("decision_regions.png")
