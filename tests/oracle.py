"""DGPO's loss, written from the paper's formula and from nothing in the package."""

import math

import torch


def dgpo_loss(model, groups, temperature=1.0):
    """`groups` holds (prompt, responses, rewards). With one update a step the ratio is 1, and nothing is clipped."""
    valid = [group for group in groups if len(set(group[2])) > 1]
    softmax = [math.exp(-sum(rewards) / len(rewards) / 2) for _, _, rewards in valid]
    tokens = sum(len(response) for _, responses, _ in valid for response in responses)
    loss = sum(parameter.sum() for parameter in model.parameters()) * 0
    for (prompt, responses, rewards), share in zip(valid, softmax, strict=True):
        weight = len(valid) * share / sum(softmax)
        mean = sum(rewards) / len(rewards)
        deviation = sum(abs(reward - mean) for reward in rewards) / len(rewards)
        for response, reward in zip(responses, rewards, strict=True):
            logits = model(torch.tensor([prompt + response])).logits[0, len(prompt) - 1 : -1] / temperature
            log_probs = logits.log_softmax(-1)[range(len(response)), response]
            loss = loss - weight * (reward - mean) / deviation * log_probs.sum() / tokens
    return loss


def flatten(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def relative_error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()
