"""Backbones, heads, adapters and the model file. Private."""
