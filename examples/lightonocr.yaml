# LightOnOCR's vision encoder for phones: snakemake results/vision_encoder.pte

models:
  vision_encoder:
    recipe: pixtral
    weights: lightonai/LightOnOCR-2-1B
    height: 1120
    width: 1540
    export: {formats: [pte, int8.pte], max_memory_mb: 500}
