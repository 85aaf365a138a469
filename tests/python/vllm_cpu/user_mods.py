"""Mods and a drafter, as a user of vLLM would write them."""


def mask(b, h, q, kv):
    return (kv < 2) | (q - kv <= 5 + h)


def score(score, b, h, q, kv):
    return score + 0.2 * (q % 3) * (kv % 2)


class Echo:
    """Drafts a request's last token three times."""

    calls = 0

    def __init__(self, config):
        pass

    def load_model(self, target):
        pass

    def propose(self, sampled, *_, **__):
        Echo.calls += 1
        return [tokens[-1:] * 3 for tokens in sampled]
