#include "backend/cpu/gemm/integer/constant_weights.h"

#include "backend/cpu/conv/winograd.h"
#include "backend/cpu/fusion_groups.h"
#include "passes/quantized/quantized.h"

namespace sartor::codegen::cpu {
namespace {

using Arrays = std::vector<Array>;

// A k index on bytes is a third faster than on int16, but one with left-out weights runs twice.
constexpr double max_left_out_share = 0.3;
constexpr int64_t max_sampled_columns = 64;

/// Whether the products of these two weights with some pair of bytes can sum beyond int16.
bool may_saturate(int64_t first, int64_t second) { return std::abs(first + second) > 128; }

/// Estimates, from a sample of columns, the fraction of weight vectors with a left-out weight.
double left_out_share(const ConstantMatrix &weights, int lanes) {
  int64_t columns = std::min(weights.columns, max_sampled_columns), count = 0;
  for (int64_t i = 0; i < columns; ++i)
    for (int64_t row = 0, column = i * weights.columns / columns; row < weights.rows(); row += 2)
      count +=
          may_saturate(weights.stored<int8_t>(row, column), weights.stored<int8_t>(row + 1, column))
              ? 1
              : 0;
  int64_t pairs = columns * weights.rows() / 2;
  return 1 - std::pow(1 - static_cast<double>(count) / static_cast<double>(pairs), 2 * lanes);
}

/// The layout parameters, copied into the callbacks that write the constants later.
struct Packing {
  MatrixLayout layout;
  int64_t groups, panels, k_slices, slice_length, vectors, lanes, kr, zero_point;
  /// Whether weights that could saturate are left out of the panels.
  bool splits;

  std::string key(std::string_view name) const {
    // This stops compiling if a field is added and left out of the key.
    const auto &[matrix, a, b, c, d, e, f, g, h, i] = *this;
    return layout_key(name, matrix.row_starts, matrix.columns, matrix.column_step, a, b, c, d, e, f,
                      g, h, i);
  }
};

/// The weights of one vector of columns at one k index, as bytes.
struct PackedVector {
  std::array<int8_t, 64> kept{}, left_out{};
  bool leaves_out = false;
};

class Packer : Packing {
public:
  Packer(const Packing &packing, Array source) : Packing(packing), source_(std::move(source)) {}

  void write_panels(std::byte *target) const {
    for (int64_t panel = 0; panel < groups * panels; ++panel)
      write_panel(panel, target + panel * total_k() * vectors * vector_bytes());
  }

  /// Panels of int16 pairs in half the size. Each starts with the lowest weight at each position
  /// of a k index, and then has a byte for each weight: its distance from that lowest.
  void write_narrow_panels(std::byte *target) const {
    int64_t width = vectors * lanes * 2;
    std::vector<int16_t> wide(total_k() * width), lowest;
    for (int64_t panel = 0; panel < groups * panels; ++panel) {
      write_panel(panel, reinterpret_cast<std::byte *>(wide.data()));
      lowest.assign(width, INT16_MAX);
      for (int64_t k = 0; k < total_k(); ++k)
        for (int64_t i = 0; i < width; ++i) lowest[i] = std::min(lowest[i], wide[k * width + i]);
      target = std::ranges::copy(std::as_bytes(std::span(lowest)), target).out;
      int all_bits = 0;
      for (int64_t k = 0; k < total_k(); ++k, target += width)
        for (int64_t i = 0; i < width; ++i) {
          int distance = wide[k * width + i] - lowest[i];
          all_bits |= distance;
          target[i] = static_cast<std::byte>(distance);
        }
      if (all_bits > UINT8_MAX) fail("internal error: a column of weights spans more than a byte");
    }
  }

  void write_initial_sums(int32_t *target) const {
    for (int64_t panel = 0; panel < groups * panels; ++panel)
      for (int64_t row = 0; row < total_k() * kr; ++row)
        for (int64_t i = 0; i < vectors * lanes; ++i) {
          int32_t &sum = target[panel * vectors * lanes + i];
          sum = static_cast<int32_t>(sum - zero_point * weight(panel, row, i));
        }
  }

  /// The table of left-out weights. It starts with the offset of the entries for each panel, K
  /// slice and vector. An entry is the offset of its data within the slice, and then a vector of
  /// weights.
  std::vector<int32_t> left_out() const {
    std::vector<int32_t> words(groups * panels * k_slices * vectors + 1);
    size_t next = 0;
    for_each_vector([&](int64_t panel, int64_t k_slice, int64_t vector) {
      words[next++] = static_cast<int32_t>(words.size());
      for (int64_t i = 0; i < slice_length; ++i) {
        PackedVector packed = read(panel, k_slice * slice_length + i, vector);
        if (!packed.leaves_out) continue;
        words.resize(words.size() + 1 + lanes, static_cast<int32_t>(i * kr));
        std::memcpy(&words.end()[-lanes], packed.left_out.data(), vector_bytes());
      }
    });
    words[next] = static_cast<int32_t>(words.size());
    return words;
  }

private:
  int64_t total_k() const { return k_slices * slice_length; }
  int64_t vector_bytes() const { return lanes * 4; }

  /// Takes one K slice at a time, whose weights stay in the cache.
  void write_panel(int64_t panel, std::byte *target) const {
    for (int64_t first = 0; first < total_k(); first += slice_length)
      for (int64_t vector = 0; vector < vectors; ++vector)
        for (int64_t k = first; k < first + slice_length; ++k)
          std::memcpy(target + (k * vectors + vector) * vector_bytes(),
                      read(panel, k, vector).kept.data(), vector_bytes());
  }

  void for_each_vector(const std::function<void(int64_t, int64_t, int64_t)> &visit) const {
    for_each_index({groups * panels, k_slices, vectors},
                   [&](const Ints &i) { visit(i[0], i[1], i[2]); });
  }

  int16_t weight(int64_t panel, int64_t row, int64_t place) const {
    int64_t column = panel % panels * vectors * lanes + place;
    return column < layout.columns
               ? at(layout.offset(panel / panels * total_k() * kr + row, column))
               : int16_t{0};
  }

  int16_t at(int64_t offset) const {
    if (!is_short_)
      return static_cast<int8_t>(bytes_[offset]); // NOLINT(bugprone-signed-char-misuse)
    int16_t value = 0;
    std::memcpy(&value, bytes_ + 2 * offset, sizeof(value));
    return value;
  }

  PackedVector read(int64_t panel, int64_t number, int64_t vector) const {
    PackedVector packed;
    int64_t column = (panel % panels * vectors + vector) * lanes,
            row = (panel / panels * total_k() + number) * kr;
    for (int64_t lane = 0; lane < std::min(lanes, layout.columns - column); ++lane)
      for (int64_t i = 0; i < kr; i += 2) {
        std::array pair{at(layout.offset(row + i, column + lane)),
                        at(layout.offset(row + i + 1, column + lane))};
        if (kr == 2) {
          std::memcpy(&packed.kept[lane * 4], pair.data(), 4);
          continue;
        }
        bool is_split = splits && may_saturate(pair[0], pair[1]);
        packed.kept[lane * 4 + i] = static_cast<int8_t>(pair[0]);
        (is_split ? packed.left_out : packed.kept)[lane * 4 + i + 1] = static_cast<int8_t>(pair[1]);
        packed.leaves_out = packed.leaves_out || is_split;
      }
    return packed;
  }

  Array source_;
  const std::byte *bytes_ = source_.bytes();
  bool is_short_ = source_.dtype() == DType::int16;
};

class IntegerWeights final : public PackedWeights {
public:
  IntegerWeights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling);

  /// The padding holds the data's zero point.
  Pointer add_padding() const override;
  /// Minus the data's zero point times each column's sum of weights.
  Values initial_sums(const Value &panel, int vectors) const override;
  Pointer expand(const Pointer &panel, const Value &first_column) const override;
  Values add_corrections(Values sums, const Value &panel, const Value &k_slice,
                         const std::vector<Pointer> &rows) const override;

private:
  Pointer add_initial_sums() const;
  Pointer add_left_out() const;
  Pointer add_panels() const;

  Tensor source_;
  Packing packing_;
  Pointer initial_sums_, left_out_, expanded_;
};

IntegerWeights::IntegerWeights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling)
    : PackedWeights(kernel, contraction, tiling),
      source_(kernel.region.resolve(contraction.weights.tensor).first),
      packing_{MatrixLayout(contraction.weights.view),
               contraction.groups,
               tiling.panels.value(),
               tiling.k_slices.value(),
               tiling.slice_k,
               tiling.tile.vectors,
               tiling.tile.lanes,
               contraction.microkernel->kr,
               data_zero_point(kernel.region),
               contraction.microkernel->saturates} {
  if (packing_.zero_point != 0) initial_sums_ = add_initial_sums();
  if (packing_.splits) left_out_ = add_left_out();
  Dim count = element_count(contraction.weights.view.shape);
  expands = packing_.kr == 2 && count.value() >= min_byte_ranged_elements;
  if (expands) {
    expanded_ = kernel.add_scratch(panel_size, DType::int32);
    panel_size = panel_size * 2 + nr_ * 4;
  }
  panels = add_panels();
  has_corrections = true;
}

Pointer IntegerWeights::add_initial_sums() const {
  const Packing &p = packing_;
  auto write = [p](const Arrays &sources, std::byte *target) {
    Packer(p, sources[0]).write_initial_sums(reinterpret_cast<int32_t *>(target));
  };
  return kernel_.add_constant({p.groups * p.panels * p.vectors * p.lanes * 4,
                               {source_},
                               write,
                               nullptr,
                               p.key("initial sums")},
                              DType::int32);
}

Pointer IntegerWeights::add_left_out() const {
  // If the weights' file changes between `measure` and `write`, the compile fails later. `write`
  // must not overrun its buffer meanwhile.
  auto measured = std::make_shared<std::map<const void *, int64_t>>();
  auto identity = [](const Array &source) {
    const void *recipe = recipe_of(source);
    return recipe ? recipe : source.bytes();
  };
  auto write = [p = packing_, measured, identity](const Arrays &sources, std::byte *target) {
    std::vector<int32_t> words = Packer(p, sources[0]).left_out();
    words.resize(measured->at(identity(sources[0])));
    std::ranges::copy(words, reinterpret_cast<int32_t *>(target));
  };
  auto measure = [p = packing_, measured, identity](const Arrays &sources) {
    int64_t words = std::ssize(Packer(p, sources[0]).left_out());
    return measured->try_emplace(identity(sources[0]), words).first->second * 4;
  };
  return kernel_.add_constant({0, {source_}, write, measure, packing_.key("left out"), true},
                              DType::int32);
}

Pointer IntegerWeights::add_panels() const {
  const Packing &p = packing_;
  auto write = [p, is_narrow = expands](const Arrays &sources, std::byte *target) {
    Packer packer(p, sources[0]);
    is_narrow ? packer.write_narrow_panels(target) : packer.write_panels(target);
  };
  if (expands)
    return kernel_.add_constant({p.groups * p.panels * panel_size.value(),
                                 {source_},
                                 write,
                                 nullptr,
                                 p.key("narrow integer panels")},
                                DType::uint8);
  return kernel_.add_constant(
      {p.groups * p.panels * p.k_slices * p.slice_length * p.vectors * p.lanes * 4,
       {source_},
       write,
       nullptr,
       p.key("integer panels")},
      DType::int32);
}

Pointer IntegerWeights::expand(const Pointer &panel, const Value & /*first_column*/) const {
  if (!expands) return panel;
  int lanes = 2 * lanes_;
  int64_t width = 2 * nr_;
  Values lowest = load_vectors(panel.as(DType::int16), packing_.vectors, lanes);
  kernel_.code.loop(0, contraction_.total_k().value() * width, width, [&](const Value &first) {
    Values row = load_vectors(panel + 2 * width + first, packing_.vectors, lanes);
    for (size_t i = 0; i < row.size(); ++i) row[i] = convert(row[i], DType::int16) + lowest[i];
    store_rows(expanded_.as(DType::int16) + first, row, packing_.vectors, width);
  });
  return expanded_;
}

Pointer IntegerWeights::add_padding() const {
  int64_t bytes = packing_.slice_length * 4;
  auto write = [bytes, zero_point = static_cast<std::byte>(packing_.zero_point)](
                   const Arrays &, std::byte *target) { std::fill_n(target, bytes, zero_point); };
  return kernel_.add_constant({bytes, {source_}, write, nullptr, {}, true},
                              contraction_.data.base.dtype);
}

Values IntegerWeights::initial_sums(const Value &panel, int vectors) const {
  if (!initial_sums_.handle) return PackedWeights::initial_sums(panel, vectors);
  return load_vectors(initial_sums_ + panel * (packing_.vectors * lanes_), vectors, lanes_);
}

Values IntegerWeights::add_corrections(Values sums, const Value &panel, const Value &k_slice,
                                       const std::vector<Pointer> &rows) const {
  if (!packing_.splits) return sums;
  size_t vectors = sums.size() / rows.size();
  Pointer starts = left_out_ + (panel * packing_.k_slices + k_slice) * packing_.vectors;
  auto number_at = [](const Pointer &place) { return convert(place.load(), DType::int64); };
  for (size_t vector = 0; vector < vectors; ++vector) {
    Values own;
    for (size_t i = vector; i < sums.size(); i += vectors) own.push_back(sums[i]);
    Value first = number_at(starts + vector);
    own = kernel_.code.loop(first, number_at(starts + (vector + 1)), packing_.lanes + 1, own,
                            [&](const Value &entry, Values carried) {
                              Value offset = number_at(left_out_ + entry);
                              add_outer_product(*contraction_.microkernel, carried, rows, offset,
                                                {(left_out_ + entry + 1).load(carried[0].lanes)});
                              return carried;
                            });
    for (size_t row = 0; row < rows.size(); ++row) sums[row * vectors + vector] = own[row];
  }
  return sums;
}

} // namespace

int64_t data_zero_point(const Region &region) {
  Tensor zero = dequantization_of(region.fusion_root(), 0).value().zero_point;
  return zero ? get_element<int64_t>(match<ops::Constant>(zero).value().value, 0) : 0;
}

Pointer pack_widened_weights(Kernel &kernel, const Weights &weights, int64_t row_step) {
  MatrixLayout layout(weights.view);
  auto write = [layout, row_step](const Arrays &sources, std::byte *target) {
    auto *words = reinterpret_cast<int32_t *>(target);
    for (int64_t row = 0; row < layout.rows(); ++row)
      for (int64_t column = 0; column < layout.columns; ++column)
        words[row * row_step + column] =
            get_element<int32_t>(sources[0], layout.offset(row, column)) & UINT16_MAX;
  };
  return kernel.add_constant(
      {layout.rows() * row_step * 4,
       {kernel.region.resolve(weights.tensor).first},
       write,
       nullptr,
       layout_key("widened", layout.row_starts, layout.columns, layout.column_step, row_step)},
      DType::int32);
}

DType integer_data_type(const Node &node, const ConstantMatrix &weights, bool may_take_bytes,
                        const Target &target) {
  auto op = node.as<ops::Convolve>();
  int64_t k = op ? op->weights.dim(1).value() : weights.rows();
  const Microkernel *on_bytes = byte_microkernel(target);
  may_take_bytes = may_take_bytes && on_bytes && weights.array.dtype() == DType::int8;
  if (op && is_shallow_convolution(node)) {
    may_take_bytes = may_take_bytes && !on_bytes->saturates && op->dilations.back() == 1;
    if (may_take_bytes) return target.bytes();
  }
  // On AVX2, even with VNNI, widening and narrowing bytes costs more than the smaller images save.
  if (is_depthwise(node) && may_take_bytes && target.features.has(Feature::avx512_vnni))
    return target.bytes();
  // These convolutions have a short K, and float32 has kernels specialised for them.
  bool has_few_channels =
      op &&
      (is_depthwise(node) || is_shallow_convolution(node) ||
       (op->groups > 1 && op->weights.dim(0).value() / op->groups < target.lanes(DType::float32)));
  if ((has_few_channels || k % 2 != 0) &&
      is_exact_in_floats(weights.rows(), weights.array.dtype()) && !is_plain_3x3(node))
    return DType::float32;
  if (k % 2 != 0) return DType::int32;
  bool takes_bytes = may_take_bytes && k % on_bytes->kr == 0 &&
                     (!on_bytes->saturates ||
                      left_out_share(weights, target.lanes(DType::int32)) <= max_left_out_share);
  return takes_bytes ? target.bytes() : DType::int16;
}

std::unique_ptr<PackedWeights> pack_integer_weights(Kernel &kernel, const Contraction &contraction,
                                                    const Tiling &tiling) {
  return std::make_unique<IntegerWeights>(kernel, contraction, tiling);
}

} // namespace sartor::codegen::cpu
