"""From files to a manifest and its splits. Private, and free of torch."""
