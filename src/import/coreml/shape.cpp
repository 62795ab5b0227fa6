// Ops that make tensors of a shape, or move elements by rule.
#include "import/coreml/rules.h"

#include "import/common/computed_sizes.h"
#include "support/dtype/element.h"

namespace sartor::coreml {
namespace {

/// A size of 0 keeps the size of the corresponding input axis, counted from the left or the right.
template <bool from_right>
Results reshaped(Call &n) {
  Tensor x = n.input();
  Shape shape = n.sizes("shape");
  Shape kept = x.shape();
  if (from_right) {
    kept = joined(Shape(shape.size(), 1), kept);
    kept.erase(kept.begin(), kept.end() - std::ssize(shape));
  }
  return reshape_by_sizes(x, shape, kept);
}

Ints scalars_of(Call &n, Call::Name name, size_t count) {
  Ints values;
  for (const Tensor &tensor : n.inputs(name)) {
    std::optional<Array> value = n.known.constant(tensor);
    if (!value) fail(name, " must be constant, got a computed ", tensor.type());
    values = joined(values, get_elements<int64_t>(*value));
  }
  expect_length(name, values, static_cast<int64_t>(count));
  return values;
}

Results reshaped_like(Call &n) {
  Tensors models = n.inputs("ref_tensors");
  Ints begins = scalars_of(n, "begins", models.size()), ends = scalars_of(n, "ends", models.size());
  Ints is_open = scalars_of(n, "end_masks", models.size());
  Shape shape;
  for (size_t i = 0; i < models.size(); ++i) {
    int64_t rank = models[i].rank();
    auto bound = [&](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    int64_t begin = bound(begins[i]), end = is_open[i] != 0 ? rank : bound(ends[i]);
    shape = joined(shape, sublist(models[i].shape(), begin, std::max(begin, end)));
  }
  return reshape(n.input(), shape);
}

/// As in PyTorch, a listed axis whose size is not 1 is kept.
Results squeezed(Call &n) {
  Tensor x = n.input();
  Ints axes = resolve_axes(n.integers("axes", axis_range(0, x.rank())), x.rank());
  std::erase_if(axes, [&](int64_t axis) {
    return x.dim(axis) != 1 && (x.dim(axis).is_constant() || !n.has("axes"));
  });
  return squeeze(x, axes);
}

Results concatenated(Call &n) {
  Tensors parts = n.inputs("values");
  for (Tensor &part : parts)
    if (part.rank() == 0) part = reshape(part, {1});
  int64_t axis = n.integer("axis");
  return n.flag("interleave") ? interleave(parts, axis) : concatenate(parts, axis);
}

Results parts(Call &n) {
  Tensor x = n.input();
  if (!n.has("split_sizes")) return split(x, n.integer("num_splits"), n.integer("axis"));
  n.ignore("num_splits");
  return split(x, 0, n.integer("axis"), n.counts("split_sizes"));
}

Results tiled(Call &n) {
  Tensor x = n.input();
  return tile(x, n.counts("reps"));
}

Results padded(Call &n) {
  Tensor x = n.input();
  Shape pads = pads_from_pairs(n.sizes("pad"));
  int64_t axes = std::ssize(pads) / 2;
  if (axes > x.rank()) fail("pad may have ", 2 * x.rank(), " entries at most, got ", pads.size());
  std::string mode = n.choice("mode", {"constant", "reflect", "replicate"});
  Shape none(x.rank() - axes, 0);
  return pad_ends(x, scalar_like(x, n.real("constant_val", 0)),
                  joined(none, sublist(pads, 0, axes)), joined(none, sublist(pads, axes, 2 * axes)),
                  mode == "replicate" ? "edge" : mode);
}

Results cropped(Call &n) {
  Tensor x = n.input();
  Ints height = n.integers("crop_height"), width = n.integers("crop_width");
  expect_length("crop_height", height, 2);
  expect_length("crop_width", width, 2);
  Shape none(normalize_axis(-2, x.rank()), 0);
  return crop(x, joined(none, Shape{height[0], width[0]}),
              joined(none, Shape{height[1], width[1]}));
}

Results to_batch(Call &n) {
  return space_to_batch(n.input(), n.integers("block_shape"),
                        pads_from_pairs(to_shape(n.integers("paddings"))));
}

Results from_batch(Call &n) {
  Tensor x = n.input();
  return batch_to_space(x, n.integers("block_shape"), pads_from_pairs(n.counts("crops")));
}

int64_t diagonals(Call &n, Call::Name name) { return std::max<int64_t>(n.integer(name, -1), -1); }

Tensor filled(Call &n, const Shape &shape) {
  DType dtype = working_type(n.result_type());
  Tensor value = n.has("value") ? with_type(n.input("value"), dtype)
                                : constant(n.graph, scalar_array(dtype, 0));
  return broadcast_to(value, shape);
}

Results range(Call &n) {
  auto scalar = [&](Call::Name name) {
    Tensor x = n.input(name);
    return x.rank() == 0 ? x : reshape(x, {});
  };
  std::array bounds{scalar("start"), scalar("end"), scalar("step")};
  return range_of(n.known, bounds[0], bounds[1], bounds[2]);
}

} // namespace

std::vector<Rule> shape_rules() {
  return {
      {"band_part", 15,
       [](Call &n) -> Results {
         return band_part(n.input(), diagonals(n, "lower"), diagonals(n, "upper"));
       }},
      {"batch_to_space", 15, from_batch},
      {"concat", 15, concatenated},
      {"crop", 15, cropped},
      {"depth_to_space", 15,
       [](Call &n) -> Results { return depth_to_space(n.input(), n.integer("block_size")); }},
      {"expand_dims", 15,
       [](Call &n) -> Results { return expand_dims(n.input(), n.integers("axes")); }},
      {"fill", 15, [](Call &n) -> Results { return filled(n, n.counts("shape")); }},
      {"fill_like", 16,
       [](Call &n) -> Results { return filled(n, n.input("ref_tensor").shape()); }},
      {"flatten2d", 15,
       [](Call &n) -> Results { return as_matrix(n.input(), n.integer("axis", 1)); }},
      {"identity", 15, [](Call &n) -> Results { return n.input(); }},
      {"pad", 15, padded},
      {"pixel_shuffle", 15,
       [](Call &n) -> Results { return pixel_shuffle(n.input(), n.integer("upscale_factor")); }},
      {"pixel_unshuffle", 16,
       [](Call &n) -> Results {
         return pixel_unshuffle(n.input(), n.integer("downscale_factor"));
       }},
      {"range_1d", 15, range},
      {"reshape", 15, reshaped<false>},
      {"reshape", 17, reshaped<true>},
      {"reshape_like", 16, reshaped_like},
      {"reverse", 15,
       [](Call &n) -> Results {
         return flip(n.input(), n.has("axes") ? Axes(n.integers("axes")) : Axes());
       }},
      {"shape", 15, [](Call &n) -> Results { return sizes(n.graph, n.input().shape()); }},
      {"space_to_batch", 15, to_batch},
      {"space_to_depth", 15,
       [](Call &n) -> Results { return space_to_depth(n.input(), n.integer("block_size")); }},
      {"split", 15, parts},
      {"squeeze", 15, squeezed},
      {"stack", 15,
       [](Call &n) -> Results { return stack(n.inputs("values"), n.integer("axis")); }},
      {"tile", 15, tiled},
      {"transpose", 15,
       [](Call &n) -> Results { return transpose(n.input(), n.integers("perm")); }},
  };
}

} // namespace sartor::coreml
