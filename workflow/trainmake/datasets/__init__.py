"""One subpackage for each dataset kind. Its `settings` imports fast; jobs load the heavy modules."""
