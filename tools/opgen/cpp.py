"""Writes the C++ side of each op: its struct, its table entry and its builder."""

import json

from records import Attribute, Op, Operand

BANNER = "// Generated from src/graph/ops/*.td. Do not edit.\n"
TYPES = {
    "flag": "bool",
    "integer": "int64_t",
    "real": "double",
    "text": "std::string",
    "integers": "std::vector<int64_t>",
    "axes": "Axes",
    "size": "Dim",
    "sizes": "Shape",
    "dtype": "DType",
    "reduce_kind": "ReduceKind",
    "array": "Array",
}
PASSED_BY_VALUE = {"flag", "integer", "real", "dtype", "reduce_kind"}
TENSORS = {"none": "void", "one": "Tensor", "many": "std::vector<Tensor>"}
TENSOR_TYPES = {"none": "void", "one": "TensorType", "many": "std::vector<TensorType>"}
TRAITS = {
    "Composite": "composite",
    "Elementwise": "elementwise",
    "View": "view",
    "Effect": "effect",
    "Internal": "internal",
    "RuntimeOp": "runtime_op",
    "Containers": "containers",
    "Draws": "draws",
    "ZeroGradient": "zero_gradient",
    "NoGradient": "no_gradient",
}


def default_value(attribute: Attribute) -> str:
    if attribute.kind == "dtype":
        return f"DType::{attribute.default}"
    return "{}" if attribute.default in (None, []) else json.dumps(attribute.default)


def in_options(op: Op, attribute: Attribute) -> bool:
    return bool(op.options) and attribute.default_json is not None


def takes_site(op: Op) -> bool:
    """An `Operand` notes its caller's file and line; a list of tensors cannot."""
    return bool(op.operands) and op.operands[0].arity == "many"


def signature(op: Op, with_defaults: bool) -> str:
    parameters: list[tuple[str, str | None]] = []
    if not op.operands:
        parameters.append(("const Graph &graph", None))
    for operand in op.operands:
        cpp_type = "std::vector<Tensor>" if operand.arity == "many" else "Operand"
        default = "{}" if operand.arity == "optional" else None
        parameters.append((f"const {cpp_type} &{operand.name}", default))
    for attribute in op.given_attributes:
        if not in_options(op, attribute):
            cpp_type = TYPES[attribute.kind]
            prefix = f"{cpp_type} " if attribute.kind in PASSED_BY_VALUE else f"const {cpp_type} &"
            default = default_value(attribute) if attribute.default_json else None
            parameters.append((prefix + attribute.name, default))
    if op.options:
        parameters.append((f"const {op.options} &options", "{}"))
    if takes_site(op):
        parameters.append(("std::source_location site", "std::source_location::current()"))
    listed = [f"{p} = {default}" if default and with_defaults else p for p, default in parameters]
    return f"{TENSORS[op.results]} {op.name}({', '.join(listed)})"


def declaration(op: Op) -> str:
    lines = []
    if op.options:
        fields = [a for a in op.attributes if in_options(op, a)]
        lines.append(f"struct {op.options} {{")
        lines += [f"  {TYPES[a.kind]} {a.name} = {default_value(a)};" for a in fields]
        lines.append("};")
    lines += [f"/// {line}" for line in [op.summary, *op.description.splitlines()]]
    lines.append(("SARTOR_API " if op.is_public else "") + signature(op, with_defaults=True) + ";")
    return "\n".join(lines) + "\n"


def builder(op: Op) -> str:
    operands = [
        f"std::vector<Operand>({o.name}.begin(), {o.name}.end())"
        if o.arity == "many"
        else f"std::vector<Operand>{{{o.name}}}"
        for o in op.operands
    ]
    attributes = [
        f"{TYPES[a.kind]}()" if a.binds else f"options.{a.name}" if in_options(op, a) else a.name
        for a in op.attributes
    ]
    fields = [
        f"ops::{op.class_name}::def",
        *("{" + ", ".join(x) + "}" for x in (operands, attributes)),
    ]
    if not op.operands:
        fields += ["{}", "graph"]
    elif takes_site(op):
        fields += ["{}", "{}", "describe_site(site)"]
    call = f"call_builder({{{', '.join(fields)}}})"
    body = {"none": call, "one": f"return {call}[0]", "many": f"return {call}"}[op.results]
    return f"{signature(op, with_defaults=False)} {{\n  {body};\n}}\n"


def operand_field(operand: Operand) -> str:
    return f"{TENSORS['many' if operand.arity == 'many' else 'one']} {operand.name}"


def struct(op: Op) -> str:
    lines = [f"struct {op.class_name} {{"]
    lines += [f"  {operand_field(o)};" for o in op.operands]
    lines += [f"  {TYPES[a.kind]} {a.name};" for a in op.attributes]
    lines += [f"  Block {region};" for region in op.regions]
    lines += ["  static const OpDef def;", f"  static {op.class_name} read(const OpArgs &args);"]
    # A rule that the record promises and the family's file lacks is a link error.
    if op.type_rule == "own":
        lines.append(f"  {TENSOR_TYPES[op.results]} infer() const;")
    if "Composite" in op.traits:
        lines.append(f"  {TENSORS[op.results]} decompose() const;")
    if "OwnGradient" in op.traits:
        fields = " ".join(f"{operand_field(o)} = {{}};" for o in op.operands)
        results = f"const {TENSORS[op.results]} &"
        lines.append(f"  struct Gradients {{ {fields} }};")
        lines.append(f"  Gradients gradient({results}y, {results}dy) const;")
    return "\n".join([*lines, "};\n"])


def read_operand(index: int, operand: Operand) -> str:
    group = f"args.operands[{index}]"
    return group if operand.arity == "many" else f"{group}.empty() ? Tensor() : {group}[0]"


def rule(op: Op, name: str, parameters: str, result_type: str) -> str:
    call = f"read(args).{name}()"
    body = {"none": f"{call}; return {{}}", "one": f"return {{{call}}}", "many": f"return {call}"}
    return f"[]({parameters}) -> {result_type} {{ {body[op.results]}; }}"


def gradient_rule(op: Op) -> str:
    if "OwnGradient" not in op.traits:
        return "nullptr"
    results = "y, dy" if op.results == "many" else "y[0], dy[0]"
    groups = ", ".join(
        f"g.{o.name}" if o.arity == "many" else f"{{g.{o.name}}}" for o in op.operands
    )
    return (
        "[](const OpArgs &args, const std::vector<Tensor> &y, const std::vector<Tensor> &dy) { "
        f"auto g = read(args).gradient({results}); "
        f"return std::vector<std::vector<Tensor>>{{{groups}}}; }}"
    )


def attribute_entry(op: Op, attribute: Attribute) -> str:
    default = default_value(attribute) if attribute.default_json else ""
    values = map(json.dumps, [attribute.binds, default, in_options(op, attribute)])
    return f'{{"{attribute.name}", AttributeKind::{attribute.kind}, {", ".join(values)}}}'


def definition(op: Op) -> str:
    fields = [read_operand(i, operand) for i, operand in enumerate(op.operands)]
    fields += [
        f"std::get<{TYPES[a.kind]}>(args.attributes[{i}])" for i, a in enumerate(op.attributes)
    ]
    fields += [f"args.regions[{i}]" for i in range(len(op.regions))]
    operands = [f'{{"{o.name}", Elements::{o.elements}, Arity::{o.arity}}}' for o in op.operands]
    attributes = [attribute_entry(op, attribute) for attribute in op.attributes]
    gives_many = json.dumps(op.results == "many")
    traits = [f".{field} = true" for trait, field in TRAITS.items() if trait in op.traits]
    infer = f"infer_{op.type_rule}"
    if op.type_rule == "own":
        infer = rule(op, "infer", "const OpDef &, const OpArgs &args", TENSOR_TYPES["many"])
    decompose = "nullptr"
    if "Composite" in op.traits:
        decompose = rule(op, "decompose", "const OpArgs &args", TENSORS["many"])
    name = f"ops::{op.class_name}"
    return (
        f"{name} {name}::read(const OpArgs &args) {{\n  return {{{', '.join(fields)}}};\n}}\n"
        f'const OpDef {name}::def{{\n  "{op.name}",\n  {{{", ".join(operands)}}},\n'
        f"  {{{', '.join(attributes)}}},\n  {len(op.regions)}, {gives_many},\n"
        f"  {{{', '.join(traits)}}},\n"
        f"  {infer},\n  {decompose},\n  {gradient_rule(op)}}};\n"
    )


def source_file(includes: list[str], parts: list[str], header: bool) -> str:
    preamble = ["#pragma once\n"] if header else []
    preamble += [f'#include "{include}"' for include in includes]
    return "\n".join(
        [BANNER, *preamble, "\nnamespace sartor {\n", *parts, "} // namespace sartor\n"]
    )


def public_header(ops: list[Op]) -> str:
    builders = [declaration(op) for op in ops if op.is_public and op.has_generated_builder]
    return source_file(["sartor/graph.h"], builders, header=True)


def internal_header(ops: list[Op]) -> str:
    builders = [declaration(op) for op in ops if not op.is_public and op.has_generated_builder]
    structs = ["namespace ops {\n", *map(struct, ops), "} // namespace ops\n"]
    return source_file(["graph/node.h", "sartor/ops.h"], builders + structs, header=True)


def glue(ops: list[Op]) -> str:
    table = ", ".join(f"&ops::{op.class_name}::def" for op in ops)
    parts = [*map(definition, ops), *(builder(op) for op in ops if op.has_generated_builder)]
    parts.append(
        "const std::vector<const OpDef *> &all_ops() {\n"
        f"  static const std::vector<const OpDef *> table{{{table}}};\n  return table;\n}}\n"
    )
    return source_file(["graph/rules.h"], parts, header=False)
