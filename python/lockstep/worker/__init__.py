"""The process in which a rank steps Python environments. The program holds this package's source."""
