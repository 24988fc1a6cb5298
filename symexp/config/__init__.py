"""The Hydra edge: command-line overrides in, plain settings out."""
