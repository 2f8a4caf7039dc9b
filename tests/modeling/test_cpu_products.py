import copy

import pytest
import torch

from mathforge_verl.modeling.cpu_products import train_with_onednn


@pytest.mark.parametrize("shape", [(), (1, 1), (3, 7), (300,), (1, 0)])
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("autocast", [False, True])
def test_values_and_gradients_are_torchs_own(shape, frozen, autocast):
    torch.manual_seed(0)
    plain = torch.nn.Sequential(torch.nn.Linear(5, 33), torch.nn.SiLU(inplace=True), torch.nn.Linear(33, 1, bias=False))
    plain[0].requires_grad_(not frozen)
    train_with_onednn(fast := copy.deepcopy(plain))
    wide, results = torch.randn(*shape, 10, requires_grad=True), []
    for model in (plain, fast):
        with torch.autocast("cpu", enabled=autocast):
            output = model(wide[..., ::2])
        trained = [weight for weight in model.parameters() if weight.requires_grad]
        results.append([output, *torch.autograd.grad(output.sum(), [wide, *trained])])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-5)
