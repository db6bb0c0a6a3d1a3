"""From images to features: what makes one, the encoders, the store and the one loop. Private."""
