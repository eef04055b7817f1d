"""One subpackage a dataset kind. Its `settings` module is light; only jobs import the rest."""
