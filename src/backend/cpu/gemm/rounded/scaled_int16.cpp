#include "backend/cpu/gemm/rounded/scaled_int16.h"

#include "backend/cpu/gemm/rounded/block_scaling.h"
#include "support/integer.h"

namespace sartor::codegen::cpu {
namespace {

class ScaledWeights final : public PackedWeights {
public:
  ScaledWeights(Kernel &kernel, const Contraction &contraction, const Tiling &tiling)
      : PackedWeights(kernel, contraction, tiling), blocks_(contraction.weights.k()) {
    panel_size = blocks_.count * (blocks_.panel_rows() * nr_);
  }

  void add_constant() {
    const Weights &weights = contraction_.weights;
    int64_t k = blocks_.k.value(), count = ceil_divide(weights.columns().value(), nr_);
    int64_t size = panel_size.value(), nr = nr_;
    auto write = [=, blocks = blocks_](const std::vector<Array> &sources, std::byte *bytes) {
      std::vector<float> floats(k * nr);
      auto read = [&](int64_t panel) {
        read_float_panel(sources[0], weights, panel, nr, floats);
        return floats.data();
      };
      auto target = [&](int64_t panel) { return bytes + panel * size * sizeof(float); };
      write_scaled_panels(blocks, count, nr, read, target,
                          reinterpret_cast<float *>(target(count)));
    };
    panels = kernel_.add_constant({(count * size + k) * dtype_size(DType::float32),
                                   {kernel_.region.resolve(weights.tensor).first},
                                   write,
                                   nullptr,
                                   layout_key("scaled panels", weights.view.shape,
                                              weights.view.strides, weights.view.offset, nr)},
                                  DType::float32);
    balance = panels + count * size;
  }

  void reserve() {
    floats_ = kernel_.add_scratch(round_up(blocks_.k, lanes_) * nr_, DType::float32);
    panels = kernel_.add_scratch(panel_size, DType::float32);
  }

  void pack(const Position &matrix, const Value &panel, const Pointer &target) const override {
    PackedWeights::pack(matrix, panel, floats_);
    emit_scaled_panel(blocks_, floats_, nr_, kernel_.code.size(nr_), nr_, target);
  }

  /// The data's K factors. Null unless the weights are constant.
  Pointer balance;

private:
  ScaledBlocks blocks_;
  Pointer floats_;
};

class ScaledData final : public PackedData {
public:
  ScaledData(Kernel &kernel, const Contraction &contraction, const Tiling &tiling,
             const Pointer &balance)
      : code_(kernel.code), blocks_(contraction.weights.k()), quantizer_(kernel),
        rows_(contraction.is_data_rounded
                  ? ScaledRows(blocks_, tiling.rows, contraction.data.base)
                  : in_scratch(kernel, round_up(tiling.block_rows, tiling.tile.lanes))),
        reads_in_place_(contraction.weights.k() == contraction.k), balance_(balance) {}

  void pack(const Value &first_row, const Value &count,
            const std::function<Pointer(const Value &)> &source) const override {
    code_.loop(0, code_.size(blocks_.count), 1, [&](const Value &block) {
      RowQuantizer::Rows rows{
          count, source, nullptr,
          [&](const Value &row) { return rows_.values_at(block, first_row + row); },
          rows_.scales_at(block, first_row)};
      if (balance_.handle) rows.balance = [&](const Value &) { return balance_; };
      if (reads_in_place_)
        rows.upcoming = [&](const Value &row) {
          Value is_last = equal_to(block + 1, code_.size(blocks_.count));
          return source(row + select(is_last, count, 0)) +
                 select(is_last, 0, (block + 1) * blocks_.length);
        };
      quantizer_.quantize(blocks_, block, rows);
    });
  }

  Values multiply(const Slice &slice, TileOperands operands) const override {
    Pointer values = opaque(rows_.values_at(slice.number, slice.first_row));
    Pointer first_scale = rows_.scales_at(slice.number, slice.first_row);
    std::vector<Pointer> scales;
    for (int i = 0; i < slice.mr; ++i) {
      operands.rows.push_back(values + i * rows_.step());
      scales.push_back(first_scale + i);
    }
    operands.data_k_stride = 2;
    return multiply_block(blocks_, blocks_.pairs_in(slice.number), operands, scales, slice.vectors,
                          slice.unroll, slice.streams);
  }

private:
  ScaledRows in_scratch(Kernel &kernel, const Dim &rows) const {
    return {blocks_, rows,
            kernel.add_scratch(ScaledRows::bytes(blocks_, rows, kernel.target), DType::uint8)};
  }

  Code &code_;
  ScaledBlocks blocks_;
  RowQuantizer quantizer_;
  ScaledRows rows_;
  bool reads_in_place_;
  Pointer balance_;
};

} // namespace

KSlices scaled_int16_slices(const Dim &k) {
  ScaledBlocks blocks(k);
  return {blocks.count, blocks.length / 2, blocks.panel_rows()};
}

std::unique_ptr<PackedWeights> pack_scaled_weights(Kernel &kernel, const Contraction &contraction,
                                                   const Tiling &tiling) {
  auto weights = std::make_unique<ScaledWeights>(kernel, contraction, tiling);
  weights->add_constant();
  return weights;
}

std::unique_ptr<PackedWeights> reserve_scaled_panel(Kernel &kernel, const Contraction &contraction,
                                                    const Tiling &tiling) {
  auto weights = std::make_unique<ScaledWeights>(kernel, contraction, tiling);
  weights->reserve();
  return weights;
}

std::unique_ptr<PackedData> pack_scaled_data(Kernel &kernel, const Contraction &contraction,
                                             const Tiling &tiling, const PackedWeights &weights) {
  return std::make_unique<ScaledData>(kernel, contraction, tiling,
                                      static_cast<const ScaledWeights &>(weights).balance);
}

} // namespace sartor::codegen::cpu
