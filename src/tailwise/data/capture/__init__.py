"""Which camera took each image, and when. `CaptureIndex` answers both for a whole input."""
