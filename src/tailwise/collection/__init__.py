"""Images with their features, their grouping and their labels. Private, and free of torch."""
