"""The head: reads each reference's token evidence alone, pools over references, and outlines in a small U-Net."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from novelty_models.deep.evidence import CELL_CHANNELS, TOKEN_CHANNELS

_GIST = 12  # of the query's token channels; with more, the head learns the training objects by heart


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, dilation * ((size - 1) // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0, mode="bilinear")


def _centred(levels: Tensor) -> Tensor:
    return (levels.float() - 128) / 64


class Head(nn.Module):
    """Batched `head_inputs` in; logits for unchanged, appeared, missing and replaced out, (batch, 4, height, width)."""

    def __init__(self) -> None:
        super().__init__()
        self.reference = nn.Sequential(
            nn.Conv2d(TOKEN_CHANNELS + _GIST, 48, 1), nn.ReLU(), nn.Conv2d(48, 24, 3, padding=1), nn.ReLU()
        )
        self.whole = _conv(CELL_CHANNELS, 8, 1)
        self.half_size = _conv(CELL_CHANNELS, 16, 2, stride=2)
        self.quarter = nn.Sequential(_conv(16, 32, 2, stride=2), _conv(32, 32))
        self.eighth = _conv(32, 32, 2, stride=2)
        self.merge = nn.Sequential(_conv(32 + 3 * 24 + _GIST, 64, 1), _conv(64, 64))
        self.spread = _conv(3 * 64, 64, 1)
        self.context = nn.ModuleList([_conv(64, 64, dilation=2), _conv(64, 64)])
        self.sharpness = nn.Parameter(torch.tensor(12.0))
        self.to_quarter, self.up_quarter = _conv(64, 32, 1), _conv(32, 32)
        self.to_half, self.up_half = _conv(32, 16, 1), _conv(16, 16)
        self.to_whole, self.up_whole = _conv(16, 8, 1), _conv(8, 8)
        self.logits = nn.Conv2d(8, 4, 1)
        self.coarse_logits = nn.Conv2d(16, 4, 1)

    def _pooled_references(self, tokens: Tensor, gist: Tensor) -> Tensor:
        paired = torch.cat([_centred(tokens), gist[:, None].expand(-1, tokens.shape[1], -1, -1, -1)], dim=2)
        each = self.reference(paired.flatten(0, 1)).reshape(*tokens.shape[:2], -1, *tokens.shape[3:])
        observed = (tokens[:, :, :1].float() > 64).float()
        mean = (each * observed).sum(dim=1) / observed.sum(dim=1).clamp(min=1)
        least = (each + 1e3 * (1 - observed)).amin(dim=1) * observed.amax(dim=1)
        return torch.cat([mean, least, (each * observed).amax(dim=1)], dim=1)

    def _among_like_tokens(self, maps: Tensor, query: Tensor) -> Tensor:
        """Averages over the tokens that look alike, so that a part's evidence reaches the whole thing."""
        units = functional.normalize(query.flatten(2), dim=1)
        affinity = torch.softmax(self.sharpness * (units.transpose(1, 2) @ units), dim=2)
        return (maps.flatten(2) @ affinity.transpose(1, 2)).reshape(maps.shape)

    def forward(self, cells: Tensor, tokens: Tensor, query: Tensor) -> Tensor:
        cells, query = _centred(cells), _centred(query)
        gist = query[:, :_GIST]
        half = self.half_size(cells)
        quarter = self.quarter(half)
        maps = self.merge(torch.cat([self.eighth(quarter), self._pooled_references(tokens, gist), gist], dim=1))
        overall = maps.mean(dim=(2, 3), keepdim=True).expand_as(maps)
        maps = maps + self.spread(torch.cat([maps, self._among_like_tokens(maps, query), overall], dim=1))
        for layer in self.context:
            maps = maps + layer(maps)
        quarter = self.up_quarter(quarter + _doubled(self.to_quarter(maps)))
        half = self.up_half(half + _doubled(self.to_half(quarter)))
        whole = self.up_whole(self.whole(cells) + _doubled(self.to_whole(half)))
        logits: Tensor = self.logits(whole) + _doubled(self.coarse_logits(half))
        return logits
