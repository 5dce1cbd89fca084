from medda.losses import LinearMMD
from medda.methods.base import Batch, Losses, Optimisation, Published
from medda.methods.kernel import KernelMethod
from medda.models.network import Outputs


class DDC(KernelMethod):
    """Tzeng et al., "Deep Domain Confusion": the linear kernel."""

    published = Published(Optimisation(rate=0.003, decay=3e-4), options={"unit_length": False})
    weight: float = 0.25

    def align(self, source: Outputs, target: Outputs, batch: Batch) -> Losses:
        return {"mmd": self.weight * LinearMMD()(self.points(source), self.points(target))}
