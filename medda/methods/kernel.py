import torch.nn.functional as F
from torch import Tensor

from medda.methods.base import Method, Published
from medda.models.network import Outputs


class KernelMethod(Method):
    """A method whose loss compares the sites' features under a kernel."""

    published = Published(options={"unit_length": False})
    repeatable_step = True
    unit_length: bool = True

    def points(self, outputs: Outputs) -> Tensor:
        # The kernel's bandwidth carries no gradient, so shrinking all features looks like a
        # gain, and they can shrink to nothing. Features of unit length cannot.
        return F.normalize(outputs.features) if self.unit_length else outputs.features
