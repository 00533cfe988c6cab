"""GroupDRO (Sagawa et al., ICLR 2020): q_e <- q_e exp(eta L_e), then minimise the sum of q_e L_e."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dgbench.algorithms.base import Algorithm, Batch, Task, Terms
from dgbench.errors import require


class AutomaticUpdateDomainWeightModule(nn.Module):
    """The weights q. They are kept as logarithms, which do not overflow."""

    log_weight: Tensor

    def __init__(self, num_domains: int, eta: float, device: torch.device | str | None = None) -> None:
        super().__init__()
        self.eta = eta
        self.register_buffer("log_weight", torch.zeros(num_domains, dtype=torch.float64, device=device))
        self._dtype = torch.get_default_dtype()

    @torch.no_grad()
    def update(self, sampled_domain_losses: Tensor, sampled_domain_idxes: Sequence[int] | Tensor) -> None:
        """Raise the weights of the domains that this step sampled."""
        self._dtype = sampled_domain_losses.dtype
        gain = self.eta * sampled_domain_losses.to(self.log_weight)
        self.log_weight.index_add_(0, self._index(sampled_domain_idxes), gain)
        self.log_weight.sub_(self.log_weight.max()).clamp_(min=torch.finfo(self.log_weight.dtype).min / 2)

    def get_domain_weight(self, sampled_domain_idxes: Sequence[int] | Tensor) -> Tensor:
        """The weights of those domains, normalised over them, in the precision of the losses."""
        return self.log_weight[self._index(sampled_domain_idxes)].softmax(0).to(self._dtype)

    def _index(self, domains: Sequence[int] | Tensor) -> Tensor:
        return torch.as_tensor(domains, device=self.log_weight.device)


class GroupDRO(Algorithm):
    def __init__(self, task: Task, eta: float) -> None:
        super().__init__(task)
        require(eta >= 0, "algorithm.eta must not be negative")
        self.q = AutomaticUpdateDomainWeightModule(task.num_domains, eta)

    def loss(self, batch: Batch) -> Terms:
        risk = self.task.risks(self(batch.x), batch.y)
        self.q.update(risk, batch.domain)
        return {"loss": (self.q.get_domain_weight(batch.domain) * risk).sum(), "risk": risk.mean()}
