"""Designs whose truth is known. Each maps a random generator to {label: (whether it held, df)}."""

import numpy as np
from scipy.special import logit as log_odds
from scipy.special import ndtr


def covers(row, truth):
    """An interval that is missing does not cover."""
    return row.conf_low <= truth <= row.conf_high, row.get("df", np.inf)


def holds(p_value):
    """A test that cannot be made rejects nothing."""
    return not p_value < 0.05, np.inf


def size_and_power(p_values, effect):
    """Judge some tests in one sample without an effect, and in another with it."""
    null, other = p_values(0), p_values(effect)
    found = {}
    for name, p_value in null.items():
        found[name] = holds(p_value)
        found[f"power of {name}" if len(null) > 1 else "power"] = other[name] < 0.05, np.inf
    return found


def correlated_noise(random, *groupings):
    """Standard logistic noise, correlated within each (codes, latent correlation).

    A Gaussian copula leaves each row's own distribution, and so the marginal model, as it is.
    """
    alone = 1 - sum(share for _, share in groupings)
    latent = np.sqrt(alone) * random.normal(size=len(groupings[0][0]))
    for codes, share in groupings:
        latent += np.sqrt(share) * random.normal(size=codes.max() + 1)[codes]
    return log_odds(ndtr(latent))
