"""A small network that tells squares, rings and crosses apart, for docs/guide/own-model.md."""

import sys

import torch
from safetensors.torch import load_file, load_model, save_file
from torch import Tensor, nn

SIDE = 16


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1),
            nn.GroupNorm(4, 16),
            nn.GELU(),
            nn.MaxPool2d(2),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.GELU(),
            nn.AdaptiveMaxPool2d(1),
            nn.Flatten(),
            nn.Linear(32, 3),
        )

    def forward(self, image: Tensor, label: Tensor) -> Tensor:
        return nn.functional.cross_entropy(self.layers(image), label)


def draw(count: int) -> dict[str, Tensor]:
    """Noisy pictures, each of one shape in a random place."""
    label, radius = torch.randint(3, (count,)), torch.randint(3, 6, (count, 1, 1))
    across = (torch.arange(SIDE).view(1, SIDE) - torch.randint(5, SIDE - 5, (count, 1, 1))).abs()
    down = (torch.arange(SIDE).view(SIDE, 1) - torch.randint(5, SIDE - 5, (count, 1, 1))).abs()
    square = torch.maximum(across, down) == radius
    ring = (across**2 + down**2).sqrt().round() == radius
    cross = (across == down) & (across <= radius)
    image = torch.stack([square, ring, cross], 1)[torch.arange(count), label, None]
    return {"image": image + 0.2 * torch.randn(image.shape), "label": label}


def build() -> tuple[nn.Module, dict[str, Tensor]]:
    """The model, and one micro-batch."""
    torch.manual_seed(0)
    return Classifier(), draw(16)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["draw"]:
            torch.manual_seed(1)
            save_file(draw(4000), "train.safetensors")
            save_file(draw(500), "test.safetensors")
        case ["score"]:
            model, rows = Classifier(), load_file("test.safetensors")
            load_model(model, "trained/model.safetensors")
            print(f"{(model.layers(rows['image']).argmax(1) == rows['label']).float().mean():.1%} correct")
        case _:
            sys.exit("usage: shapes.py draw|score")
