"""The ops that keep a convolution's channels last, on their way to the next convolution."""

import numpy as np
from harness import Case
from ops.window import by_onnxruntime
from support import normal

import sartor as s

CHANNELS = 12


def after_conv(name, ours, theirs, spatial=(5, 7), batch=2):
    def run(convolve, between, x, w):
        y = between(convolve(x, w))
        return [y, convolve(y, w) if y.shape[1] == CHANNELS and y.ndim == x.ndim else -y]

    return Case(
        f"{name} after a convolution {batch} {spatial}",
        lambda *x: run(s.conv, ours, *x),
        lambda *x: run(lambda *v: by_onnxruntime("Conv", v), theirs, *x),
        [normal(batch, CHANNELS, *spatial), normal(CHANNELS, CHANNELS, *[1] * len(spatial))],
        fixed=(1,),
        cancels=True,
    )


def on_both(name, function, **options):
    return after_conv(name, lambda x: function(s, x), lambda x: function(np, x), **options)


def shuffle(m, x):
    batch, _, *spatial = x.shape
    split = m.reshape(x, [batch, 3, CHANNELS // 3, *spatial])
    return m.reshape(m.transpose(split, [0, 2, 1, 3, 4]), x.shape)


def enlarge_pixels(m, x):
    batch, _, height, width = x.shape
    blocks = m.transpose(m.reshape(x, [batch, 3, 2, 2, height, width]), [0, 1, 4, 2, 5, 3])
    return m.reshape(blocks, [batch, 3, height * 2, width * 2])


def standardized(x, groups):
    rows = x.astype(np.float64).reshape(len(x), groups, -1)
    rows = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
    return rows.reshape(x.shape)


SCALE, BIAS = normal(CHANNELS), normal(CHANNELS)


def group_norm(groups, spatial):
    channels = (CHANNELS, *[1] * len(spatial))
    return after_conv(
        f"group_norm {groups}",
        lambda x: s.group_norm(x + 3, SCALE, BIAS, groups),
        lambda x: standardized(x, groups) * SCALE.reshape(channels) + BIAS.reshape(channels),
        spatial,
    )


def exported_group_norm(x):
    rows = s.reshape(x, [x.shape[0], 3, 4 * x.shape[2] * x.shape[3]])
    return s.reshape(s.instance_norm(rows, SCALE[:3], BIAS[:3]), x.shape)


CASES = [
    *(
        on_both(
            f"pad {mode}", lambda m, x, mode=mode: m.pad(x, [(0, 0), (0, 0), (1, 2), (3, 0)], mode)
        )
        for mode in ["constant", "reflect"]
    ),
    on_both("slice", lambda m, x: m.concatenate([x[:, 5:, 1:, ::2], x[:, :5, :-1, ::-2] * 2], 1)),
    *(on_both("channel_shuffle", shuffle, batch=n, spatial=(n, 19)) for n in [1, 2]),
    on_both("depth_to_space", enlarge_pixels),
    on_both("reshape to tokens", lambda m, x: m.reshape(x, [x.shape[0], CHANNELS, -1]) + 1),
    on_both("reshape across the batch", lambda m, x: m.reshape(x, [-1, *x.shape[2:]]) + 1),
    on_both("broadcast_to", lambda m, x: m.broadcast_to(m.max(x, (2, 3), keepdims=True), x.shape)),
    on_both("take", lambda m, x: m.take(x, np.array([[3, 0, -1], [1, 1, 2]]), 2)),
    *(
        after_conv(
            "resize",
            lambda x: s.resize(x, [x.shape[2] * 2, x.shape[3] * 3], mode="nearest"),
            lambda x: x.repeat(2, 2).repeat(3, 3),
            spatial,
        )
        for spatial in [(5, 7), (1, 4), (1, 1)]
    ),
    *(group_norm(groups, spatial) for groups in [1, 4, 12] for spatial in [(5, 7), (37,)]),
    after_conv(
        "instance_norm of groups",
        exported_group_norm,
        lambda x: (
            standardized(x, 3) * SCALE[:3].repeat(4)[:, None, None]
            + BIAS[:3].repeat(4)[:, None, None]
        ),
    ),
]

REFUSALS = []
