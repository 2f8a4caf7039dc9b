# AdaRFT's filtering baseline: uniform over the questions strictly between two difficulties.
name: filtered
harder_than: null  # null is 10 on the 0-100 scale, which drops solve rates of 90% or more
easier_than: null  # null is 90, which drops solve rates of 10% or less
shuffle: ${data.shuffle}
