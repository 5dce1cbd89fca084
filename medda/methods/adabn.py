from medda.methods.base import Needs, Strategy


class AdaBN(Strategy):
    """Li et al., "Revisiting Batch Normalization for Practical Domain Adaptation".

    Every adapted model ends by measuring the target's statistics. This method does only that.
    """

    needs = Needs(source=False, batch_norm=True)
