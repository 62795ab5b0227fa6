#include "import/onnx/rules.h"

#include "import/common/indexing.h"

namespace sartor::onnx {
namespace {

Results padded(Node &n, const Shape &pads, const Operand &value, const Ints &axes) {
  Tensor x = n.input(0);
  expect_length("pads", pads, 2 * std::ssize(axes));
  resolve_axes(axes, x.rank());
  Shape before(x.rank(), 0);
  Shape after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    before[normalize_axis(axes[i], x.rank())] = pads[i];
    after[normalize_axis(axes[i], x.rank())] = pads[axes.size() + i];
  }
  std::string mode = n.text("mode", "constant");
  expect_choice("mode", mode, {"constant", "edge", "reflect", "wrap"});
  return pad_ends(x, value, before, after, mode);
}

Results pad_by_attributes(Node &n) {
  return padded(n, to_shape(n.attribute<Ints>("pads")), n.real("value", 0),
                axis_range(0, n.input(0).rank()));
}

Results pad_by_inputs(Node &n) {
  Operand value = n.optional_input(2) ? Operand(reshape(n.input(2), {})) : Operand(0);
  return padded(n, n.sizes(1), value,
                n.optional_input(3) ? n.integers(3) : axis_range(0, n.input(0).rank()));
}

Results tiled(Node &n) {
  Shape repeats = n.sizes(1);
  expect_length("repeats", repeats, n.input(0).rank());
  return tile(n.input(0), repeats);
}

Results triangle(Node &n) {
  Shape k = n.optional_input(1) ? n.sizes(1) : Shape{0};
  expect_length("k", k, 1);
  return (n.flag("upper", true) ? triu : tril)(n.input(0), k[0]);
}

Results eye_like(Node &n) {
  Tensor x = n.input(0);
  if (x.rank() != 2) fail("the input must have rank 2, got ", x.type());
  DType dtype = n.has("dtype") ? element_type(n.attribute<int64_t>("dtype")) : x.dtype();
  Tensor columns = positions_along(x, 1);
  return astype(equal(columns - positions_along(x, 0), n.integer("k", 0)), dtype);
}

Results reversed_sequences(Node &n) {
  Tensor x = n.input(0);
  int64_t time_axis = n.integer("time_axis", 0);
  int64_t batch_axis = n.integer("batch_axis", 1);
  if (x.rank() < 2) fail("the input must have rank 2 or more, got ", x.type());
  if ((time_axis != 0 && time_axis != 1) || batch_axis != 1 - time_axis)
    fail("time_axis and batch_axis must be 0 and 1 in either order, got ", time_axis, " and ",
         batch_axis);
  return reverse_each(n.known_values(), x, ensure_dtype(n.input(1), DType::int64), time_axis,
                      batch_axis);
}

template <Tensor (*op)(const Operand &, int64_t, const std::string &)>
Results by_blocks(Node &n) {
  return op(n.input(0), n.attribute<int64_t>("blocksize"), n.text("mode", "DCR"));
}

} // namespace

std::vector<Rule> rearrange_rules() {
  return {
      {"DepthToSpace", 1, by_blocks<depth_to_space>},
      {"EyeLike", 9, eye_like},
      {"Pad", 2, pad_by_attributes},
      {"Pad", 11, pad_by_inputs},
      {"ReverseSequence", 10, reversed_sequences},
      {"SpaceToDepth", 1, by_blocks<space_to_depth>},
      {"Tile", 6, tiled},
      {"Trilu", 14, triangle},
  };
}

} // namespace sartor::onnx
