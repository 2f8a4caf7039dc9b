# The questions most likely to give a valid group, learned from the run's own rollouts. Needs no difficulties.
name: online
responses: ${actor_rollout_ref.rollout.n}
explore: 0.2  # the share of a batch for the questions that have waited longest, the unseen first
retry: 0.01  # the share for those that nobody solved last time
repeat_penalty: 0.015  # what each recent visit takes off a question's chance of a valid group
response_memory: 0.87  # how much of a question's earlier results survives each new response to it
step_memory: 0.99  # and how much survives a step
