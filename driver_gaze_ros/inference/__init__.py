"""From camera frames and GPS to predicted attention. `predictor.Predictor` is the entry point."""
