"""What a user would otherwise fit on the default model's features."""

import warnings

from common import Features, percent, save
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler


def alternatives(own):
    """C is chosen by three-fold cross-validation on the training part."""
    x, y, test = own.x["train"].numpy(), own.y["train"].numpy(), own.x["test"].numpy()

    def tuned(*steps, **options):
        model = make_pipeline(StandardScaler(), *steps, LogisticRegression(**options))
        grid = {"logisticregression__C": [1e-4, 1e-3, 1e-2, 1e-1]}
        return GridSearchCV(model, grid, scoring="balanced_accuracy", cv=3).fit(x, y)

    plain = make_pipeline(StandardScaler(), LogisticRegression()).fit(x, y)
    yield "Logistic regression, defaults", plain.predict(test)
    yield "The same, class weights, tuned C", tuned(class_weight="balanced").predict(test)
    # Its default of five neighbours fails on the smallest classes.
    yield (
        "imbalanced-learn's SMOTE, tuned C",
        tuned(SMOTE(k_neighbors=2, random_state=0)).predict(test),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rows = []
    for name in ("cifar100-lt", "fashion-lt"):
        own = Features(name)
        for method, predicted in alternatives(own):
            rows.append([name, method, *map(percent, own.recalls(own.y["test"], predicted))])
    save("alternatives", ["Data", "Method", "Balanced accuracy", "Few-shot"], rows)
