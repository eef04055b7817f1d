"""All the guessing: which file is what, wherever the config does not say. The result is more lines of config."""
