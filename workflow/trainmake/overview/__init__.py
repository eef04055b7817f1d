"""Views of a whole work folder: progress, rankings, releases and the report."""
