"""A pretrained text encoder: fine-tuned with PyTorch, and run without it."""
