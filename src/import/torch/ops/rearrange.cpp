// Ops that join, repeat, pad or reorder tensors into new memory.
#include "import/torch/rules.h"

#include "import/common/indexing.h"

namespace sartor::torch {
namespace {

Tensors promoted_inputs(Call &n) {
  Tensors tensors = n.inputs("tensors");
  if (tensors.empty()) fail("expected some tensors, got none");
  for (Tensor &x : tensors) x = with_dtype(x, n.result_type());
  return tensors;
}

Tensor concatenated(const Tensors &tensors, int64_t axis) {
  Tensors kept = tensors;
  // PyTorch skips empty vectors, whatever the others' rank.
  std::erase_if(kept, [](const Tensor &x) { return x.shape() == Shape{0}; });
  return kept.empty() ? tensors[0] : concatenate(kept, axis);
}

Results import_cat(Call &n) { return concatenated(promoted_inputs(n), n.integer("dim", 0)); }

/// NumPy's `atleast_1d` to `atleast_3d`.
template <int64_t Rank>
Tensor with_min_rank(const Tensor &x) {
  if (x.rank() >= Rank) return x;
  if constexpr (Rank == 3) return expand_dims(with_min_rank<2>(x), -1);
  return reshape(x, joined(Shape(Rank - x.rank(), 1), x.shape()));
}

Tensors each_as(Tensors tensors, Tensor (*change)(const Tensor &)) {
  for (Tensor &x : tensors) x = change(x);
  return tensors;
}

template <int64_t Rank>
Results import_atleast(Call &n) {
  return each_as(n.has("tensors") ? n.inputs("tensors") : Tensors{n.input()}, with_min_rank<Rank>);
}

Results import_vstack(Call &n) {
  return concatenate(each_as(promoted_inputs(n), with_min_rank<2>), 0);
}

Results import_hstack(Call &n) {
  Tensors tensors = each_as(promoted_inputs(n), with_min_rank<1>);
  return concatenated(tensors, tensors[0].rank() == 1 ? 0 : 1);
}

Results import_column_stack(Call &n) {
  auto as_columns = [](const Tensor &x) { return x.rank() > 1 ? x : expand_dims(flatten(x), 1); };
  return concatenate(each_as(promoted_inputs(n), as_columns), 1);
}

Results import_block_diag(Call &n) {
  Tensors blocks = each_as(promoted_inputs(n), with_min_rank<2>);
  Dim before = 0, after = 0;
  for (const Tensor &block : blocks) after = after + block.dim(1);
  for (Tensor &block : blocks) {
    Dim width = block.dim(1);
    after = after - width;
    block = pad_ends(block, scalar_like(block, 0), {0, before}, {0, after});
    before = before + width;
  }
  return concatenate(blocks, 0);
}

Tensors broadcast_together(Tensors tensors) {
  Shape shape;
  for (const Tensor &x : tensors) shape = broadcast_shapes(shape, x.shape());
  for (Tensor &x : tensors) x = broadcast_to(x, shape);
  return tensors;
}

Tensors grids_of(Tensors vectors, bool swaps_first_two) {
  for (size_t i = 0; i < vectors.size(); ++i) {
    Shape shape(vectors.size(), 1);
    shape[swaps_first_two && i < 2 && vectors.size() > 1 ? 1 - i : i] =
        element_count(vectors[i].shape());
    vectors[i] = reshape(vectors[i], shape);
  }
  return broadcast_together(vectors);
}

Results import_cartesian_prod(Call &n) {
  Tensors vectors = promoted_inputs(n);
  if (vectors.size() == 1) return vectors[0];
  return flatten(stack(grids_of(vectors, false), -1), 0, -2);
}

/// `amounts` has a pair for each of the last axes, from the last backwards.
Tensor padded_by(Call &n, const Shape &amounts, const std::string &mode) {
  Tensor x = n.input(), value = n.converted("value", x.dtype());
  if (amounts.size() % 2 != 0 || std::ssize(amounts) > 2 * x.rank())
    fail("expected a pair of amounts for ", x.rank(), " axes at most, got ", amounts);
  if (!value) value = scalar_like(x, 0);
  Shape before(x.rank(), 0), after = before;
  for (size_t i = 0; i < amounts.size() / 2; ++i) {
    before[x.rank() - 1 - i] = amounts[2 * i];
    after[x.rank() - 1 - i] = amounts[2 * i + 1];
  }
  if (mode == "constant" || mode == "wrap") return pad_ends(x, value, before, after, mode);
  // A reflection may read what a negative amount at the other end crops.
  auto part = [](Shape sizes, int64_t sign) {
    for (Dim &size : sizes) size = Dim::max(size * sign, 0);
    return sizes;
  };
  return crop(pad_ends(x, value, part(before, 1), part(after, 1), mode), part(before, -1),
              part(after, -1));
}

Results import_pad(Call &n) {
  std::string mode = n.text("mode", "constant");
  expect_choice("mode", mode, {"constant", "reflect", "replicate", "circular"});
  return padded_by(n, n.sizes("pad"),
                   mode == "replicate"  ? "edge"
                   : mode == "circular" ? "wrap"
                                        : mode);
}
Results import_reflection_pad(Call &n) { return padded_by(n, n.sizes("padding"), "reflect"); }
Results import_replication_pad(Call &n) { return padded_by(n, n.sizes("padding"), "edge"); }

Results import_pad_sequence(Call &n) {
  Tensors sequences = n.inputs("sequences");
  Tensor value =
      number_tensor(n.graph, Value::of_real(n.real("padding_value", 0)), n.result_type());
  bool pads_start = n.text("padding_side", "right") == "left";
  Dim longest = 0;
  for (const Tensor &x : sequences) longest = Dim::max(longest, x.dim(0));
  for (Tensor &x : sequences) {
    Shape none(x.rank(), 0), missing = with_axes_replaced(none, 0, 1, {longest - x.dim(0)});
    x = pad_ends(x, value, pads_start ? missing : none, pads_start ? none : missing);
  }
  return stack(sequences, n.flag("batch_first") ? 0 : 1);
}

Tensor rolled(const Tensor &x, const Dim &shift, int64_t axis) {
  Dim moved = shift % Dim::max(x.dim(axis), 1);
  if (moved == 0) return x;
  Shape starts(x.rank(), 0), ends = starts;
  starts[axis] = x.dim(axis) - moved;
  ends[axis] = moved;
  return concatenate({crop(x, starts, Shape(x.rank(), 0)), crop(x, Shape(x.rank(), 0), ends)},
                     axis);
}

Results import_roll(Call &n) {
  Tensor x = n.input();
  Ints axes = n.integers("dims");
  Shape shifts = n.sizes("shifts");
  expect_length("shifts", shifts, std::max<int64_t>(std::ssize(axes), 1));
  if (axes.empty() || x.rank() == 0) return reshape(rolled(flatten(x), shifts[0], 0), x.shape());
  for (size_t i = 0; i < axes.size(); ++i)
    x = rolled(x, shifts[i], normalize_axis(axes[i], x.rank()));
  return x;
}

Results import_flip(Call &n) {
  Ints axes = n.integers("dims");
  return axes.empty() || n.input().rank() == 0 ? n.input() : flip(n.input(), axes);
}

Results import_rot90(Call &n) {
  Tensor x = n.input();
  Ints plane = n.has("dims") ? n.integers("dims") : Ints{0, 1}, order = axis_range(0, x.rank());
  expect_length("dims", plane, 2);
  std::swap(order[normalize_axis(plane[0], x.rank())], order[normalize_axis(plane[1], x.rank())]);
  int64_t turns = n.integer("k", 1) & 3;
  if (turns % 2 == 0) return turns == 0 ? x : flip(x, plane);
  return transpose(flip(x, plane[turns == 1 ? 1 : 0]), order);
}

/// Each index of `repeats`, as often as its entry says.
Tensor repeated_indices(Call &n, const Tensor &repeats) {
  Dim total = n.has("output_size") ? n.size("output_size") : bind_sizes(sum(repeats, 0, true))[0];
  // A negative count, or too large a sum, gives a bound out of range, and too small a sum an index.
  Tensor ends = cumsum(repeats, 0);
  Tensor indices = bounds_passed(where(less(repeats, 0), repeats, ends), total);
  return take(iota(n.graph, repeats.dim(0)), indices, 0);
}

Results import_repeat_interleave(Call &n) {
  if (!n.has("self")) return repeated_indices(n, n.converted("repeats", DType::int64));
  Tensor x = n.has("dim") ? at_least_vector(n.input()) : flatten(n.input());
  int64_t axis = n.axis("dim", x.rank());
  if (!n.value("repeats").is_number()) {
    Tensor repeats = broadcast_to(n.converted("repeats", DType::int64), {x.dim(axis)});
    return take(x, repeated_indices(n, repeats), axis);
  }
  n.ignore({"output_size"});
  Shape apart = with_axes_replaced(x.shape(), axis + 1, axis + 1, {n.size("repeats")});
  return flatten(broadcast_to(expand_dims(x, axis + 1), apart), axis, axis + 1);
}

Results import_channel_shuffle(Call &n) { return channel_shuffle(n.input(), n.integer("groups")); }

/// `im2col` and `col2im` take their data with or without a batch axis.
template <typename Options>
Options patch_options(Call &n) {
  Shape side = to_shape(n.per_axis("padding", 2, 0));
  return {n.per_axis("stride", 2, 1), joined(side, side), n.per_axis("dilation", 2, 1)};
}

Results import_im2col(Call &n) {
  Tensor x = n.input();
  Tensor y = im2col(x.rank() == 4 ? x : expand_dims(x, 0),
                    to_shape(n.per_axis("kernel_size", 2, 1)), patch_options<Im2colOptions>(n));
  return x.rank() == 4 ? y : squeeze(y, 0);
}

Results import_col2im(Call &n) {
  Tensor x = n.operand();
  Tensor y = col2im(x.rank() == 3 ? x : expand_dims(x, 0), n.sizes("output_size"),
                    to_shape(n.per_axis("kernel_size", 2, 1)), patch_options<Col2imOptions>(n));
  return x.rank() == 3 ? y : squeeze(y, 0);
}

} // namespace

std::vector<Rule> rearrange_rules() {
  return {
      {"aten._pad_circular",
       [](Call &n) -> Results { return padded_by(n, n.sizes("pad"), "wrap"); }},
      {"aten.atleast_1d", import_atleast<1>, Sharing::reshape},
      {"aten.atleast_2d", import_atleast<2>, Sharing::reshape},
      {"aten.atleast_3d", import_atleast<3>, Sharing::reshape},
      {"aten.block_diag", import_block_diag},
      {"aten.broadcast_tensors",
       [](Call &n) -> Results { return broadcast_together(n.inputs("tensors")); }, Sharing::view},
      {"aten.cartesian_prod", import_cartesian_prod},
      {"aten.cat", import_cat},
      {"aten.channel_shuffle", import_channel_shuffle},
      {"aten.col2im", import_col2im},
      {"aten.column_stack", import_column_stack},
      {"aten.concat", import_cat},
      {"aten.concatenate", import_cat},
      {"aten.constant_pad_nd", import_pad},
      {"aten.dstack",
       [](Call &n) -> Results {
         return concatenate(each_as(promoted_inputs(n), with_min_rank<3>), 2);
       }},
      {"aten.flip", import_flip},
      {"aten.fliplr", [](Call &n) -> Results { return flip(n.input(), 1); }},
      {"aten.flipud", [](Call &n) -> Results { return flip(n.input(), 0); }},
      {"aten.hstack", import_hstack},
      {"aten.im2col", import_im2col},
      {"aten.meshgrid",
       [](Call &n) -> Results { return grids_of(n.inputs("tensors"), n.text("indexing") == "xy"); },
       Sharing::view},
      {"aten.native_channel_shuffle", import_channel_shuffle},
      {"aten.pad", import_pad},
      {"aten.pad_sequence", import_pad_sequence},
      {"aten.pixel_shuffle",
       [](Call &n) -> Results { return pixel_shuffle(n.input(), n.integer("upscale_factor")); }},
      {"aten.pixel_unshuffle",
       [](Call &n) -> Results {
         return pixel_unshuffle(n.input(), n.integer("downscale_factor"));
       }},
      {"aten.reflection_pad1d", import_reflection_pad},
      {"aten.reflection_pad2d", import_reflection_pad},
      {"aten.reflection_pad3d", import_reflection_pad},
      {"aten.repeat", [](Call &n) -> Results { return tile(n.input(), n.sizes("repeats")); }},
      {"aten.repeat_interleave", import_repeat_interleave},
      {"aten.replication_pad1d", import_replication_pad},
      {"aten.replication_pad2d", import_replication_pad},
      {"aten.replication_pad3d", import_replication_pad},
      {"aten.roll", import_roll},
      {"aten.rot90", import_rot90},
      {"aten.row_stack", import_vstack},
      {"aten.stack",
       [](Call &n) -> Results { return stack(promoted_inputs(n), n.integer("dim", 0)); }},
      {"aten.tile", [](Call &n) -> Results { return tile(n.input(), n.sizes("dims")); }},
      {"aten.tril", [](Call &n) -> Results { return tril(n.input(), n.size("diagonal", 0)); }},
      {"aten.triu", [](Call &n) -> Results { return triu(n.input(), n.size("diagonal", 0)); }},
      {"aten.vstack", import_vstack},
  };
}

} // namespace sartor::torch
