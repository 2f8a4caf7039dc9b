# The questions nearest a target difficulty that follows accuracy (Shi et al., arXiv:2504.05520).
name: adarft
beta: 0.5  # the accuracy to aim at
alpha: 2.0  # how sharply the target reacts
eta: null  # its largest move in a step; null is half the range
min_difficulty: null  # null fits the range to the pool
max_difficulty: null
