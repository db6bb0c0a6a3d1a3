"""The groups that an input gives: by a column, a folder or a pattern."""
