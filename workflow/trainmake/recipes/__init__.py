"""One subpackage a recipe. Its `settings` module is light; only jobs import the rest."""
