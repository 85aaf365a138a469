"""Mods, as a user of vLLM would write them."""


def mask(b, h, q, kv):
    return (kv < 2) | (q - kv <= 5 + h)


def score(score, b, h, q, kv):
    return score + 0.2 * (q % 3) * (kv % 2)
