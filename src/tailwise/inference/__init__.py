"""From a model to answers. Private, apart from what `tailwise.load` returns."""
