"""The index of a dataset of photos. It follows a reading in which every file's part is stated, and guesses nothing."""
