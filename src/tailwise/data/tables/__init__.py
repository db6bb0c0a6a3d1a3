"""Tables and documents, as rows of text."""
