"""The tables, folders and other tools' formats that answers are written as."""
