"""Tensor code that training and generation share. It needs torch and transformers, but no Ray or veRL."""
