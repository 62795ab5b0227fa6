#include "import/onnx/rules.h"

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
  return pad_ends(x, value, before, after, n.text("mode", "constant"));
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
  expect_length("repeats", n.sizes(1), n.input(0).rank());
  return tile(n.input(0), n.sizes(1));
}

Results triangle(Node &n) {
  Shape k = n.optional_input(1) ? n.sizes(1) : Shape{0};
  expect_length("k", k, 1);
  return (n.flag("upper", true) ? triu : tril)(n.input(0), k[0]);
}

template <Tensor (*op)(const Operand &, int64_t, const std::string &)>
Results by_blocks(Node &n) {
  return op(n.input(0), n.attribute<int64_t>("blocksize"), n.text("mode", "DCR"));
}

} // namespace

std::vector<Rule> rearrange_rules() {
  return {
      {"DepthToSpace", 1, by_blocks<depth_to_space>},
      {"Pad", 2, pad_by_attributes},
      {"Pad", 11, pad_by_inputs},
      {"SpaceToDepth", 1, by_blocks<space_to_depth>},
      {"Tile", 6, tiled},
      {"Trilu", 14, triangle},
  };
}

} // namespace sartor::onnx
