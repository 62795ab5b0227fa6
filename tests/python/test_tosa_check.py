"""`check`: limits, types and shapes with their numbers, and the files of targets."""

import json
import re

import onnx
import pytest
from support import ROOT, make_model, node, normal, run_tool
from tosa_text import (
    LEVELS,
    LIMITS,
    Constant,
    convolution,
    limit_of,
    rescale,
    shape,
    single,
    tensor,
    transform,
    unary,
    zero,
)

import sartor


@pytest.fixture
def check(tmp_path):
    def violations(text, target="tosa", **options):
        (tmp_path / "model.mlir").write_text(text)
        return sartor.check_graph(tmp_path / "model.mlir", target, **options).violations

    return violations


def facts(violations):
    return [(v.rule, v.limit, v.actual) for v in violations]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("rule", LIMITS)
def test_each_limit_holds_at_its_value_and_not_one_past(rule, level, check):
    limit = limit_of(rule, level)
    assert check(LIMITS[rule](limit), level=level) == []
    assert (rule, str(limit), str(limit + 1)) in facts(check(LIMITS[rule](limit + 1), level=level))


@pytest.mark.parametrize(("level", "bits"), [("8k", 31), ("none", 63)])
def test_the_limit_on_a_tensor_is_in_bytes(level, bits, check):
    rule = "bytes(input1) < 2^MAX_LOG2_SIZE"
    assert check(unary(2**bits - 1, of="i8", op="bitwise_not"), level=level) == []
    assert check(unary(2 ** (bits - 2) - 1), level=level) == []
    for text in [unary(2, 2 ** (bits - 1), of="i8", op="bitwise_not"), unary(2 ** (bits - 2))]:
        (found, _) = check(text, level=level)
        assert (found.rule, found.limit, found.actual.split()[0]) == (
            rule,
            str(2**bits),
            str(2**bits),
        )


@pytest.mark.parametrize(("level", "largest"), [("8k", 8192), ("none", 2**30)])
def test_the_limit_on_a_transform(level, largest, check):
    assert check(transform(largest), level=level) == []
    limit = str(limit_of("MAX_KERNEL", level))
    assert facts(check(transform(2 * largest), level=level)) == [
        ("W <= MAX_KERNEL", limit, str(2 * largest))
    ]
    assert "W is a power of two" in [v.rule for v in check(transform(largest + 1), level=level)]


def test_a_pad_of_rank_four_is_within_the_level(check):
    operands = [tensor(1, 2, 2, 1), shape(0, 0, 1, 1, 1, 1, 0, 0), zero()]
    assert check(single("pad", operands, tensor(1, 4, 4, 1))) == []


def test_one_run_reports_every_violation_of_every_node(tmp_path):
    nodes = [
        node("Conv", "x w", "a", name="wide", dilations=[4100, 1], strides=[1, 9000]),
        node("Det", "a", "b", name="det"),
        node("Cast", "b", "y", name="double", to=onnx.TensorProto.DOUBLE),
    ]
    model = make_model(nodes, {"x": [1, 1, 4102, 9001]}, weights={"w": normal(1, 1, 2, 1)})
    onnx.save(model, tmp_path / "model.onnx")
    result = run_tool("sartor", "check", tmp_path / "model.onnx", "--target", "tosa")
    assert result.returncode == 1 and "got 4 violations" in result.stderr
    for line in [
        'node "wide" (Conv): CONV2D: dilation_y * KH <= MAX_KERNEL (8192), got 8200; split',
        'node "wide" (Conv): CONV2D: stride_x <= MAX_STRIDE (8192), got 9000; use a stride of 1',
        'node "det" (Det): expected an op that TOSA can express, got det; `partition` leaves it',
        "got float32 float64; compute in float32",
    ]:
        assert line in result.stdout
    report = json.loads(
        run_tool("sartor", "check", tmp_path / "model.onnx", "--level", "none", "--json").stdout
    )
    assert not report["ok"] and [v["kind"] for v in report["violations"]] == [
        "unsupported",
        "invalid",
    ]


def test_an_accepted_model_exits_with_zero(tmp_path):
    (tmp_path / "model.mlir").write_text(unary(2))
    result = run_tool("sartor", "check", tmp_path / "model.mlir", "--tosa-profile", "PRO-FP")
    assert (result.returncode, result.stdout) == (0, "tosa accepts all 1 operator\n")


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        (unary(2), "profile pro_fp"),
        (convolution(types=("i16", "i8", "i48", "i48")), "extension int16"),
        (convolution(types=("i8", "i4", "i32", "i32")), "extension int4"),
        (rescale("i32", "i8", rounding="DOUBLE_ROUND"), "extension doubleround"),
        (rescale("i32", "i8", rounding="INEXACT_ROUND"), "extension inexactround"),
        (
            single("table", [tensor(2, of="i8"), tensor(256, of="i8")], tensor(2, of="i8")),
            "extension dynamic",
        ),
    ],
)
def test_profiles_and_extensions(text, feature, check):
    assert check(text) == []
    (violation,) = check(text, profiles=["pro_int"])
    assert violation.rule.endswith(f"needs the {feature}")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (convolution(8, 3, stride=2, pad=2), "% stride_y == 0, got 1; crop the input"),
        (
            single("add", [tensor(2, of="i64")] * 2, tensor(2, of="i64")),
            "only stand for 48-bit ones",
        ),
        (
            single("add", [tensor(2, of="i8")] * 2, tensor(2, of="i8")),
            "(int32, float16, bfloat16, float32), got int8",
        ),
        (single("cast", [tensor(2, of="f16")], tensor(2, of="bf16")), "got float16 bfloat16"),
        (
            convolution(types=("i8", "i8", "i32", "f32")),
            "int8 int8 int32 int32, int8 int4 int32 int32), got",
        ),
        (convolution(types=("f32", "f32", "f16", "f32")), "got float32 float32 float16 float32"),
        (
            single("add", [tensor(4), tensor(4, of="i32")], tensor(4)),
            "type(input2) == type(input1) (float32), got int32",
        ),
        (
            single("add", [tensor(2, 4), tensor(4)], tensor(2, 4)),
            "rank(input2) == rank(input1) (2), got 1",
        ),
        (single("add", [tensor(4), tensor(5)], tensor(4)), "broadcasts to input1 (4), got 5"),
        (single("reduce_sum", [tensor(4)], tensor(1), axis=1), "axis < input_rank (1), got 1"),
        (single("reverse", [tensor(4)], tensor(4), axis=-1), "axis >= 0, got -1"),
        (rescale("i64", "i8"), "scale32 == 0"),
        (rescale("i32", "i8", shift=63), "2 <= shift <= 62, got 63"),
        (
            single("negate", [tensor(2), Constant(tensor(1), 1.0), zero()], tensor(2)),
            "input1_zp == 0 for float32, got 1",
        ),
    ],
)
def test_what_the_spirv_validator_would_let_through(text, expected, check):
    assert expected in "\n".join(map(str, check(text, "spirv-graph")))


@pytest.mark.parametrize(
    "text", [convolution(types=("i16", "i8", "i64", "i48")), rescale("i64", "i8", "i16")]
)
def test_int64_stands_for_int48_only_in_spirv(text, check):
    assert check(text, "spirv-graph") == []
    assert [v.kind for v in check(text)] == ["invalid"]


def test_a_tosa_graph_is_checked_as_written_until_it_is_changed():
    graph = sartor.load(single("clz", [tensor(2, of="i32")], tensor(2, of="i32")).encode())
    assert sartor.check_graph(graph, "ethos-u55").operators == 1
    graph.output("more", sartor.exp(sartor.astype(graph.tensor("output_0"), "float32")))
    assert "EXP" in [v.op for v in sartor.check_graph(graph, "ethos-u55").violations]


def test_the_ethos_u55_has_limits_of_its_own(check):
    text = convolution(stride=4, types=("i8", "i8", "i32", "i32"))
    assert check(text, "ethos-u85") == []
    assert ("stride_y <= 3", "3", "4") in facts(check(text, "ethos-u55"))


TARGET = """
name = "tiny"
base = "tosa"
without = ["ABS"]

[limits]
MAX_STRIDE = 2

[[rule]]
operators = ["CONV2D"]
when = "dilation_y > 1"
require = ["KH * KW <= 2 or IC > 1", "IH <= MAX_KERNEL"]
advice = "use a smaller kernel"
"""


def test_a_target_from_a_file(check, tmp_path):
    target = tmp_path / "mine.toml"
    target.write_bytes(b"\xef\xbb\xbf" + TARGET.replace("\n", "\r\n").encode())
    assert check(convolution(3, 3), target) == []
    stride, kernel = check(convolution(5, 3, dilation=2, stride=3), target)
    assert str(stride).startswith("line 5: CONV2D: stride_y <= MAX_STRIDE (2), got 3")
    assert str(kernel).endswith("KH * KW <= 2 or IC > 1 (2), got 3; use a smaller kernel")
    assert "an operator that tiny has, got ABS" in str(check(unary(2), target)[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "expected a target that says what it accepts"),
        ('# To do.\nname = "mine"\nwithout = []\n[limits]', "got a file with no such setting"),
        ("\0\0\0\0", "expected a target in TOML, got a file of another kind"),
        ("version https://git-lfs.github.com/spec/v1", "got a Git LFS pointer"),
        ("port_types = []", "expected at least one element type"),
        ('[[rule]]\noperators = []\nrequire = "KH <= 2"', "expected at least one operator"),
        ("level = ", "line 1: expected TOML"),
        ('\nlevle = "8k"', "line 2: expected a key among [base, name, profiles"),
        ('level = "4k"', 'expected the level 8k or none, got "4k"'),
        ("level = 8", "expected text, got a value of the type integer"),
        ('base = "mine.toml"', "expected a target among [ethos-u55, ethos-u85, spirv-graph, tosa]"),
        ("profiles = []", "expected at least one profile"),
        ('extensions = ["int64"]', "expected an extension among [int16, "),
        ('without = ["conv"]', 'such as "CONV2D", got "conv"'),
        ("[limits]\nMAX_RANK = 0", "line 2: MAX_RANK: expected a number from 1 to 32, got 0"),
        ('[[rule]]\nadvice = "x"', "expected something to `require`"),
        ('[[rule]]\nrequire = "KH"', "expected a comparison"),
        ('[[rule]]\nrequire = "KH <= 2 +"', "expected a size"),
        ('[[rule]]\nrequire = "hk <= 2"', "expected numbers that some operator has, got [hk]"),
        ('[[rule]]\noperators = "ADD"\nrequire = "KH <= 2"', "expected a number that ADD has"),
    ],
)
def test_a_faulty_target_file(text, expected, check, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(sartor.Error, match=r"mine\.toml") as caught:
        check(unary(2), tmp_path / "mine.toml")
    assert expected in str(caught.value)


def test_the_manuals_target(check, tmp_path):
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/targets.md").read_text(), re.S)[1]
    (tmp_path / "npu.toml").write_text(text)
    model = convolution(19, 10, dilation=2, types=("i8", "i8", "i32", "i32"))
    assert facts(check(model, tmp_path / "npu.toml")) == [("KH * KW <= 9", "9", "10")]
