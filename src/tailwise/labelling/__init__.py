"""Which images to label, the labels file, and learning from unlabelled images. Private."""
