"""LightOnOCR's Pixtral vision encoder and projector, at a fixed size."""
