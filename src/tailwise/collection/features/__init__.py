"""From images to features, through the store."""
