"""From features, labels and folds to a scorer and out-of-fold scores. Arrays only. Private."""
