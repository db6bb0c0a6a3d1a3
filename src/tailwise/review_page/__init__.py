"""The local labelling page: its server and its static files. `labelling` chooses the images."""
