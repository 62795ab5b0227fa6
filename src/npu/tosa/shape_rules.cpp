// The relations between an operator's shapes that named axes cannot express.
#include "npu/tosa/findings.h"
#include "support/dtype/element.h"

#include <bit>

namespace sartor::tosa {
namespace {

/// Clamps a sum or product of sizes, so that an overflow cannot equal a valid size.
int64_t clamped(__int128 size) {
  return size > INT64_MAX || size < 0 ? -1 : static_cast<int64_t>(size);
}

void expect_result(Findings &f, const std::string &what, const Ints &shape) {
  f.expect_equal("the output's shape == " + what, f.output().shape, shape);
}

void broadcasting(Findings &f, size_t count) {
  Ints shape = f.input(0).shape;
  for (size_t i = 1; i < count; ++i) {
    const Ints &other = f.input(i).shape;
    const std::string &name = f.def.input(i).name;
    if (!f.expect_equal(message("rank(", name, ") == rank(input1)"), other.size(), shape.size()))
      return;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) shape[axis] = other[axis];
      if (other[axis] != 1 && other[axis] != shape[axis])
        return f.add("invalid",
                     message("axis ", axis, " of ", name, " is 1 or broadcasts to input1"),
                     to_text(shape[axis]), to_text(other[axis]));
    }
  }
  expect_result(f, "the broadcast of the inputs", shape);
}

std::optional<Ints> per_axis(Findings &f, size_t index, int64_t each = 1) {
  Ints values = get_elements<int64_t>(*f.input(index).data);
  std::string rule =
      message("length(", f.def.input(index).name, ") == ", each > 1 ? "2 * " : "", "rank(input1)");
  if (!f.expect_equal(rule, values.size(), each * f.input(0).rank())) return std::nullopt;
  return values;
}

bool is_negative(int64_t value) { return value < 0; }

void concatenating(Findings &f, int64_t axis) {
  Ints shape = f.input(0).shape;
  __int128 total = 0;
  for (size_t i = 0; i < f.op.inputs.size(); ++i) {
    const Ints &part = f.input(i).shape;
    if (part.size() == shape.size()) shape[axis] = part[axis];
    if (!f.expect_equal(message("input ", i, " matches the first off the axis"), part, shape))
      return;
    total += part[axis];
  }
  shape[axis] = clamped(total);
  expect_result(f, "the inputs joined", shape);
}

void padding(Findings &f) {
  std::optional<Ints> pads = per_axis(f, 1, 2);
  if (!pads || !f.expect(std::ranges::none_of(*pads, is_negative), "padding >= 0", *pads)) return;
  Ints shape = f.input(0).shape;
  for (size_t i = 0; i < shape.size(); ++i)
    shape[i] = clamped(__int128{shape[i]} + (*pads)[2 * i] + (*pads)[2 * i + 1]);
  expect_result(f, "the padded shape", shape);
}

void slicing(Findings &f) {
  std::optional<Ints> start = per_axis(f, 1), size = per_axis(f, 2);
  if (!start || !size) return;
  f.expect(std::ranges::none_of(*start, is_negative), "start >= 0", *start);
  for (size_t i = 0; i < size->size(); ++i)
    if (__int128 end = __int128{(*start)[i]} + (*size)[i]; end > f.input(0).shape[i])
      f.add("invalid", message("start + size <= axis ", i, " of input1"),
            to_text(f.input(0).shape[i]), to_text(clamped(end)));
  expect_result(f, "size", *size);
}

void tiling(Findings &f) {
  std::optional<Ints> shape = per_axis(f, 1);
  if (!shape) return;
  for (size_t i = 0; i < shape->size(); ++i)
    (*shape)[i] = clamped(__int128{(*shape)[i]} * f.input(0).shape[i]);
  expect_result(f, "the input's times multiples", *shape);
}

void reshaping(Findings &f) {
  auto count = [](const Value &value) { return Value{DType::int8, value.shape}.bytes(); };
  f.expect_equal("the output's elements == the input's", count(f.output()), count(f.input(0)));
  Ints shape = get_elements<int64_t>(*f.input(1).data);
  // MLIR's dialect lets one size follow from the others.
  if (auto open = std::ranges::find(shape, -1);
      open != shape.end() && std::ssize(shape) == f.output().rank())
    *open = f.output().shape[open - shape.begin()];
  expect_result(f, "shape", shape);
}

void transposing(Findings &f) {
  const Ints &perms = f.op.attributes.perms;
  if (f.expect(std::ranges::is_permutation(perms, axis_range(0, f.input(0).rank())),
               message("perms holds each of ", f.input(0).rank(), " axes once"), perms))
    expect_result(f, "the permuted shape", permute(f.input(0).shape, perms));
}

void along_axis(Findings &f) {
  int64_t axis = f.op.attributes.axis;
  Ints shape = f.input(0).shape;
  if (axis < 0 || axis >= std::ssize(shape)) return;
  if (f.op.code == Code::concat) return concatenating(f, axis);
  if (f.op.code == Code::reverse) return expect_result(f, "the input's", shape);
  shape[axis] = 1;
  if (f.op.code == Code::argmax) shape.erase(shape.begin() + axis);
  expect_result(f, "the reduced shape", shape);
}

void expect_flag(Findings &f, const std::string &what, const ValueIds &ids) {
  f.expect(ids.size() == 1 && f.module[ids[0]].dtype == DType::boolean &&
               f.module[ids[0]].bytes() == 1,
           what + " is one bool", f.module.types_of(ids));
}

void control_flow(Findings &f) {
  bool loops = f.op.code == Code::while_loop;
  auto same = [&](const std::string &rule, const ValueIds &actual, const ValueIds &expected) {
    f.expect_equal(rule, f.module.types_of(actual), f.module.types_of(expected));
  };
  ValueIds passed = sublist(f.op.inputs, loops ? 0 : 1, std::ssize(f.op.inputs));
  std::array names =
      loops ? std::array{"cond_graph", "body_graph"} : std::array{"then_graph", "else_graph"};
  for (size_t i = 0; i < names.size(); ++i) {
    same(message("the inputs of ", names[i], " == input_list"), f.op.bodies[i].inputs, passed);
    if (!loops || i == 1)
      same(message("the outputs of ", names[i], " == output_list"), f.op.bodies[i].outputs,
           f.op.outputs);
  }
  if (!loops) return expect_flag(f, "the condition", {f.op.inputs[0]});
  same("output_list == input_list", f.op.outputs, passed);
  expect_flag(f, "the output of cond_graph", f.op.bodies[0].outputs);
}

void using_variable(Findings &f, const Value &value) {
  auto variable = f.module.variables.find(f.op.attributes.name);
  if (f.expect(variable != f.module.variables.end(), "the variable is declared",
               quote(f.op.attributes.name)))
    f.expect_equal("the value's type == the variable's", value.type(), variable->second.type());
}

void transforming(Findings &f) {
  for (int64_t axis : {1, 2})
    f.expect(std::has_single_bit(static_cast<uint64_t>(f.input(0).shape[axis])),
             message(f.def.inputs[0].axes[axis], " is a power of two"), f.input(0).shape[axis]);
}

} // namespace

void check_shapes(Findings &f) {
  switch (f.op.code) {
  case Code::pad: return padding(f);
  case Code::reshape: return reshaping(f);
  case Code::slice: return slicing(f);
  case Code::tile: return tiling(f);
  case Code::transpose: return transposing(f);
  case Code::select: return broadcasting(f, 3);
  case Code::cond_if:
  case Code::while_loop: return control_flow(f);
  case Code::variable_read: return using_variable(f, f.output());
  case Code::variable_write: return using_variable(f, f.input(0));
  case Code::fft2d:
  case Code::rfft2d: return transforming(f);
  case Code::custom: return;
  default: break;
  }
  if (f.def.inputs.empty() || !f.def.inputs[0].axes.empty()) return;
  if (!f.def.attributes.empty() && f.def.attributes[0].name == "axis") return along_axis(f);
  if (f.def.input(1).name == "input2") return broadcasting(f, 2);
  expect_result(f, "the input's", f.input(0).shape);
}

} // namespace sartor::tosa
