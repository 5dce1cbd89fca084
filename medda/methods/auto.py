from medda.methods.base import Strategy


class Auto(Strategy):
    """Tries several methods from the baseline and averages the sound ones, or declines to adapt."""

    candidates = ("dsan", "consistency", "bnm")
    minutes: float = 30.0
