"""Answers and counts for bursts, clips and visits."""
