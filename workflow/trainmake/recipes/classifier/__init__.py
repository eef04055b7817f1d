"""A classifier of photos: any image network, fine-tuned with labels and perhaps a teacher."""
