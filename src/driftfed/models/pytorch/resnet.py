"""ResNet-18 and ResNet-50 (He et al., CVPR 2016), with timm's ImageNet weights (Wightman et al., 2021)."""

from collections import OrderedDict
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor, nn

from driftfed.errors import InputError
from driftfed.models.pytorch.networks import Standardise, mlp

WIDTHS = {18: 512, 50: 2048}
_BLOCKS = {18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)


class _Block(nn.Module):
    """A residual block: convolutions, each given as its outputs, kernel and stride, beside a shortcut."""

    def __init__(self, inputs: int, path: list[tuple[int, int, int]]) -> None:
        super().__init__()
        self._length, width, stride = len(path), inputs, max(stride for *_, stride in path)
        for number, layer in enumerate(path, start=1):
            for name, module in zip(("conv", "bn"), _convolution(width, *layer), strict=True):
                self.add_module(f"{name}{number}", module)
            width = layer[0]
        self.downsample = nn.Sequential(
            *(() if (inputs, stride) == (width, 1) else _convolution(inputs, width, 1, stride))
        )

    def forward(self, x: Tensor) -> Tensor:
        out = x
        for number in range(1, self._length + 1):
            out = getattr(self, f"bn{number}")(getattr(self, f"conv{number}")(out if number == 1 else out.relu_()))
        return out.add_(self.downsample(x)).relu_()


class _Resize(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[2:] == (self._size,) * 2:
            return x
        return nn.functional.interpolate(x, self._size, mode="bilinear", antialias=max(x.shape[2:]) > self._size)


def weights_file(depth: int, given: str | None) -> Path:
    """Return the user's file, or else the hub's, which is downloaded once."""
    if given is not None:
        if not (path := Path(given).expanduser()).is_file():
            raise InputError(f"There is no file {given} of ResNet weights.")
        return path
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    place = f"timm/resnet{depth}.a1_in1k", "model.safetensors"
    try:
        return Path(cached if isinstance(cached := try_to_load_from_cache(*place), str) else hf_hub_download(*place))
    except Exception as error:  # the hub's client raises those of its transport as well as its own
        raise InputError(
            f"Cannot download {'/'.join(place)} from the Hugging Face hub ({type(error).__name__}). "
            f"Get that file, and name it as resnet{depth}:weights=PATH."
        ) from None


def body(depth: int, size: int, weights: str | None) -> nn.Sequential:
    """Return the pretrained network from pixels of 0 to 1, grey or in colour, to its pooled features."""
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    layers.update(standardise=Standardise([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]), resize=_Resize(size))
    layers.update(zip(("conv1", "bn1"), _convolution(3, 64, 7, 2), strict=True))
    layers.update(maxpool=nn.MaxPool2d(3, 2, 1), relu=nn.ReLU())
    inputs = 64
    for stage, count in enumerate(_BLOCKS[depth]):
        blocks, width = [], 64 << stage
        for stride in [2 if stage else 1] + [1] * (count - 1):
            path = (
                [(width, 3, stride), (width, 3, 1)]
                if depth == 18
                else [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            )
            blocks.append(_Block(inputs, path))
            inputs = path[-1][0]
        layers[f"layer{stage + 1}"] = nn.Sequential(*blocks)
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten())
    network, file = nn.Sequential(layers), weights_file(depth, weights)
    try:
        network.load_state_dict({k: v for k, v in safetensors.torch.load_file(file).items() if not k.startswith("fc.")})
    except (RuntimeError, safetensors.SafetensorError):
        raise InputError(f"{file} does not hold the weights of a ResNet-{depth}, as safetensors.") from None
    return network


def whole(depth: int, size: int, weights: str | None, head: tuple[int, ...]) -> nn.Sequential:
    """Return the body under an untrained head of these widths."""
    network = body(depth, size, weights)
    network.add_module("fc", mlp([WIDTHS[depth], *head]))
    return network
