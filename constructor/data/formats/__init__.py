"""One reader for each file format. Each turns bytes into a table."""
