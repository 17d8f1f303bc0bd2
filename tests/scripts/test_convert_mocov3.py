from fractions import Fraction

import pytest
import torch
from torch import nn
from transformers import AutoModel

from c2c_hf.core.messages import C2CError
from c2c_hf.scripts.convert_mocov3 import convert


class Bottleneck(nn.Module):
    """With the layout and parameter names of the ResNet that MoCoV3 trains."""

    def __init__(self, before, after, stride):
        super().__init__()
        middle = after // 4
        self.conv1, self.bn1 = nn.Conv2d(before, middle, 1, bias=False), nn.BatchNorm2d(middle)
        self.conv2, self.bn2 = nn.Conv2d(middle, middle, 3, stride, 1, bias=False), nn.BatchNorm2d(middle)
        self.conv3, self.bn3 = nn.Conv2d(middle, after, 1, bias=False), nn.BatchNorm2d(after)
        shortcut = nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)
        self.downsample = nn.Sequential(*(shortcut if before != after else ()))

    def forward(self, x):
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()
        return (self.bn3(self.conv3(y)) + self.downsample(x)).relu()


def random_resnet():
    network = nn.Sequential()
    network.conv1, network.bn1 = nn.Conv2d(3, 4, 7, 2, 3, bias=False), nn.BatchNorm2d(4)
    network.relu, network.maxpool = nn.ReLU(), nn.MaxPool2d(3, 2, 1)
    for stage in range(1, 5):
        width = 4 * 2**stage
        blocks = Bottleneck(width // 2, width, min(stage, 2)), Bottleneck(width, width, 1)
        network.add_module(f"layer{stage}", nn.Sequential(*blocks[: 1 + stage % 2]))
    network(torch.randn(4, 3, 64, 64))  # So that the norms' statistics differ.
    return network.eval()


def test_the_converted_network_computes_the_same(tmp_path):
    network = random_resnet()
    state = {f"module.base_encoder.{name}": value for name, value in network.state_dict().items()}
    state |= {f"module.momentum_encoder.{name}": value for name, value in random_resnet().state_dict().items()}
    state |= {"module.base_encoder.fc.0.weight": torch.ones(2, 2), "module.predictor.0.weight": torch.ones(2, 2)}
    torch.save({"epoch": 1000, "arch": "resnet50", "state_dict": state}, tmp_path / "moco.pth.tar")
    convert(tmp_path / "moco.pth.tar", tmp_path / "moco")
    x = torch.randn(2, 3, 64, 64)
    assert torch.allclose(AutoModel.from_pretrained(tmp_path / "moco")(x).last_hidden_state, network(x), atol=1e-5)


@pytest.mark.parametrize(
    ("saved", "message"), [({"state_dict": {"cls_token": torch.ones(1)}}, "ResNet"), (Fraction(1, 2), "weights")]
)
def test_other_files_are_refused(saved, message, tmp_path):
    torch.save(saved, tmp_path / "other.pth")
    with pytest.raises(C2CError, match=message):
        convert(tmp_path / "other.pth", tmp_path / "out")
    assert not (tmp_path / "out").exists()
