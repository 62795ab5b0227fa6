"""Writes small modules of TOSA MLIR, valid or not."""

from dataclasses import dataclass


def tensor(*shape, of="f32"):
    return f"tensor<{'x'.join([*map(str, shape), of])}>"


@dataclass
class Constant:
    type: str
    values: object = 0

    def text(self):
        if not self.type.startswith("!"):
            values = f"dense<{self.values}{'.0' * ('f' in self.type and self.values == 0)}>"
            return f'"tosa.const"() <{{values = {values} : {self.type}}}>'
        values = f"dense<{self.values}> : {tensor(len(self.values), of='index')}"
        return f'"tosa.const_shape"() <{{values = {values}}}>'


def shape(*values):
    return Constant(f"!tosa.shape<{len(values)}>", list(values))


def zero(of="f32"):
    return Constant(tensor(1, of=of))


def attribute_text(name, value):
    if isinstance(value, list):
        return f"array<{'i32' if name == 'perms' else 'i64'}: {', '.join(map(str, value))}>"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value} : i32" if isinstance(value, int) else value


def single(op, operands, results, regions="", **attributes):
    """A function of one operator. An operand that is only a type is an argument."""
    results = [results] if isinstance(results, str) else results
    types = [getattr(operand, "type", operand) for operand in operands]
    arguments = [f"%v{i}: {x}" for i, x in enumerate(operands) if isinstance(x, str)]
    lines = [
        f"%v{i} = {x.text()} : () -> {x.type}"
        for i, x in enumerate(operands)
        if not isinstance(x, str)
    ]
    listed = ", ".join(f"{k} = {attribute_text(k, v)}" for k, v in attributes.items())
    names, given = ", ".join(f"%r{i}" for i in range(len(results))), ", ".join(results)
    used = ", ".join(f"%v{i}" for i in range(len(operands)))
    lines.append(
        f'{names} = "tosa.{op}"({used}) {regions} {{{listed}}} : ({", ".join(types)}) -> ({given})'
    )
    body = "\n  ".join([*lines, f"return {names} : {given}"])
    return f"func.func @main({', '.join(arguments)}) -> ({given}) {{\n  {body}\n}}\n"


def convolution(height=1, kernel=1, dilation=1, stride=1, pad=0, types=("f32",) * 4):
    """Along the height. `types` are those of the input, weights, result and accumulator."""
    data, weights, result, accumulator = types
    rows = (height - 1 + pad - (kernel - 1) * dilation) // stride + 1
    operands = [tensor(1, height, 1, 1, of=data), tensor(1, kernel, 1, 1, of=weights)]
    operands += [zero(result), zero(data), zero(weights)]
    steps = {"pad": [pad, 0, 0, 0], "stride": [stride, 1], "dilation": [dilation, 1]}
    return single(
        "conv2d", operands, tensor(1, rows, 1, 1, of=result), acc_type=accumulator, **steps
    )


def nested_branches(depth):
    flag = tensor(of="i1")

    def regions(level):
        a, b, result, inner = f"%a{level}", f"%b{level}", f"%a{level}", ""
        if level > 1:
            result, types = f"%n{level}", f"({flag}, {flag}) -> {flag}"
            inner = f'{result} = "tosa.cond_if"({a}, {a}) {regions(level - 1)} : {types}'
        first = f"{{^bb0({a}: {flag}): {inner} tosa.yield {result} : {flag}}}"
        return f"({first}, {{^bb0({b}: {flag}): tosa.yield {b} : {flag}}})"

    return single("cond_if", [flag, flag], flag, regions(depth))


def rescale(data, result, multiplier="i32", rounding="SINGLE_ROUND", shift=30):
    operands = [tensor(4, of=data), Constant(tensor(1, of=multiplier), 1000)]
    operands += [Constant(tensor(1, of="i8"), shift), zero(data), zero(result)]
    flags = {"per_channel": False, "input_unsigned": False, "output_unsigned": False}
    flags |= {"scale32": multiplier == "i32", "rounding_mode": f"#tosa.rounding_mode<{rounding}>"}
    return single("rescale", operands, tensor(4, of=result), **flags)


def pooling(op, kernel=1, stride=1, pad=0):
    operands = [tensor(1, 1, kernel + stride - pad, 1)] + [zero(), zero()] * (op == "avg_pool2d")
    steps = {"kernel": [1, kernel], "stride": [1, stride], "pad": [0, 0, 0, pad]}
    extra = {"acc_type": "f32"} if op == "avg_pool2d" else {}
    return single(op, operands, tensor(1, 1, 2, 1), **steps, **extra)


def transposed_convolution(kernel=1, stride=1, pad=0):
    operands = [tensor(1, 1, 1, 1), tensor(1, kernel, 1, 1), zero(), zero(), zero()]
    steps = {"out_pad": [0, pad, 0, 0], "stride": [stride, 1], "acc_type": "f32"}
    return single("transpose_conv2d", operands, tensor(1, kernel + pad, 1, 1), **steps)


def resize(scale):
    operands = [tensor(1, 2, 1, 1), shape(scale, 1, 1, 1), shape(0, 0), shape(0, 0)]
    return single(
        "resize", operands, tensor(1, scale + 1, 1, 1), mode="#tosa.resize_mode<BILINEAR>"
    )


def transform(length):
    return single("fft2d", [tensor(1, 1, length)] * 2, [tensor(1, 1, length)] * 2, inverse=False)


def unary(*sizes, of="f32", op="abs"):
    return single(op, [tensor(*sizes, of=of)], tensor(*sizes, of=of))


# For each rule, a module in which its left side has a given value.
LIMITS = {
    "rank(input1) <= MAX_RANK": lambda n: unary(*[1] * n),
    "dilation_y * KH <= MAX_KERNEL": lambda n: convolution(dilation=n),
    "pad_top <= MAX_KERNEL": lambda n: convolution(pad=n, stride=1),
    "stride_y <= MAX_STRIDE": lambda n: convolution(stride=n),
    "kernel_x <= MAX_KERNEL": lambda n: pooling("max_pool2d", kernel=n),
    "stride_x <= MAX_STRIDE": lambda n: pooling("avg_pool2d", stride=n),
    "KH <= MAX_KERNEL": lambda n: transposed_convolution(kernel=n),
    "out_pad_bottom <= MAX_KERNEL": lambda n: transposed_convolution(pad=n),
    "scale_y_n / scale_y_d <= MAX_SCALE": resize,
    "length(input1) <= MAX_TENSOR_LIST_SIZE": lambda n: single(
        "concat", [tensor(1)] * n, tensor(n), axis=0
    ),
    "the nesting depth <= MAX_NESTING": nested_branches,
}
LEVELS = {
    "8k": {
        "RANK": 6,
        "KERNEL": 8192,
        "STRIDE": 8192,
        "SCALE": 256,
        "NESTING": 6,
        "TENSOR_LIST_SIZE": 64,
    },
    "none": {
        "RANK": 32,
        "KERNEL": 2**31 - 1,
        "STRIDE": 2**31 - 1,
        "SCALE": 2048,
        "NESTING": 256,
        "TENSOR_LIST_SIZE": 256,
    },
}


def limit_of(rule, level):
    return LEVELS[level][rule.split("MAX_")[1]]
