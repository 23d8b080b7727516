"""Training: recipes, sources of samples, augmentation, fitting and distillation."""
