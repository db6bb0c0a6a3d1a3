"""The hierarchy of classes."""
