"""Which images belong together: bursts, visits and units."""
