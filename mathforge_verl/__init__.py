"""Reinforcement learning on math, on an unmodified veRL."""
