# AdaRFT's fixed schedule: the target difficulty rises evenly over the run.
name: linear
steps: null  # the step at which it reaches max_difficulty; null is the run's last
min_difficulty: null  # null fits the range to the pool
max_difficulty: null
