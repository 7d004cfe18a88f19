"""A user's own block, for several test files."""

import torch
from torch import nn


class Fuse(nn.Module):
    """Two inputs, a stride, BatchNorm, dropout, a table of whole numbers, and a view that needs the usual layout."""

    scales_channels = True

    def __init__(self, inputs, channels):
        super().__init__()
        self.conv, self.bn = nn.Conv2d(sum(inputs), channels, 3, 2, 1), nn.BatchNorm2d(channels)
        self.register_buffer("order", torch.arange(channels).flip(0))
        self.register_buffer("gain", torch.ones(1, channels, 1, 1))

    def forward(self, inputs):
        inputs[0].view(len(inputs[0]), -1)
        mixed = self.bn(self.conv(torch.cat(inputs, dim=1)))[:, self.order] * self.gain
        return nn.functional.dropout(mixed, 0.3, self.training)
