"""Patch the head of a pretrained ResNet-18, which is too deep to prove from pixels to label.

    pip install '.[hub]'
    python examples/patch_resnet.py

The rows are crops of scikit-learn's two sample photographs. The cases are crops of the flower
that the network does not call a daisy. Other crops keep their answers.
"""

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sklearn.datasets import load_sample_image
from torch import nn

import constructor

DAISY = 985  # Its place among ImageNet's classes.
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


class Block(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.conv1, self.bn1 = (
            nn.Conv2d(before, after, 3, stride, 1, bias=False),
            nn.BatchNorm2d(after),
        )
        self.conv2, self.bn2 = nn.Conv2d(after, after, 3, 1, 1, bias=False), nn.BatchNorm2d(after)
        narrowing = nn.Conv2d(before, after, 1, stride, bias=False), nn.BatchNorm2d(after)
        self.downsample = nn.Sequential(*narrowing) if stride > 1 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())) + self.downsample(x)).relu()


def resnet18() -> nn.Module:
    """The layers under timm's names, with its weights. `timm.create_model` would do as well."""
    layers = {"conv1": nn.Conv2d(3, 64, 7, 2, 3, bias=False), "bn1": nn.BatchNorm2d(64)}
    layers |= {"relu": nn.ReLU(), "maxpool": nn.MaxPool2d(3, 2, 1)}
    for number, (before, after) in enumerate([(64, 64), (64, 128), (128, 256), (256, 512)], 1):
        layers[f"layer{number}"] = nn.Sequential(Block(before, after), Block(after, after))
    layers |= {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "fc": nn.Linear(512, 1000)}
    network = nn.Sequential()
    for name, layer in layers.items():
        network.add_module(name, layer)
    network.load_state_dict(
        load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
    )
    return network.eval().requires_grad_(False)


def crops(name: str, count: int, rng: np.random.Generator) -> torch.Tensor:
    image = ((load_sample_image(name) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)
    corners = rng.integers(np.array(image.shape[1:]) - 224, size=(count, 2))
    return torch.tensor(np.array([image[:, i : i + 224, j : j + 224] for i, j in corners], "f4"))


if __name__ == "__main__":
    network, rng = resnet18(), np.random.default_rng(0)
    flowers, temples = crops("flower.jpg", 40, rng), crops("china.jpg", 30, rng)
    missed = network(flowers).argmax(dim=1) != DAISY
    cases, others = flowers[missed], torch.cat([flowers[~missed], temples])

    patched = constructor.patch(network, cases, [DAISY] * len(cases), preserve=others)

    print(*patched.notes, patched.certificate, sep="\n")
    print("Proved from pixels to label:", patched.certificate.proved)
    print("Cases that now run right:", int((patched(cases).argmax(dim=1) == DAISY).sum()))
