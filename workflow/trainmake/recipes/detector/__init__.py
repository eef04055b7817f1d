"""A detector: a pretrained network's maps, a light feature pyramid, and a box from each of its cells."""
