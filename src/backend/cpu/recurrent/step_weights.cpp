#include "backend/cpu/recurrent/step_weights.h"

#include "support/integer.h"
#include "support/platform/memory.h"

#include <bit>

namespace sartor::codegen::cpu {
namespace {

// A single row takes several panels at once, up to this many accumulators, to hide their latency.
constexpr int64_t gemv_accumulators = 8;

const Microkernel &step_microkernel(const Target &target) {
  return select_microkernel({DType::float32, DType::float32}, target);
}

Weights weights_of_product(const Region &region, const RecurrenceSizes &sizes,
                           const CellProduct &product) {
  StridedView view =
      region.resolve(sizes.weights)
          .second.window({0, sizes.units * product.first_gate, 0},
                         {sizes.directions, sizes.units * product.gates, sizes.units});
  if (region.root_as<ops::RecurrenceCore>()) {
    std::swap(view.shape[1], view.shape[2]);
    std::swap(view.strides[1], view.strides[2]);
  }
  return {sizes.weights, view, 1};
}

} // namespace

int64_t direction_bytes(const RecurrenceSizes &sizes) {
  return (sizes.units * sizes.units).value() * sizes.cell.gates() * dtype_size(DType::float32);
}

StepTiling::StepTiling(const Region &region, const Target &target) : sizes(region.fusion_root()) {
  std::vector<CellProduct> products = sizes.cell.products();
  Dim columns = weights_of_product(region, sizes, products[0]).columns();
  tile = TileShape::fitted(target, DType::float32, sizes.batch, columns,
                           step_microkernel(target).limits);
  // One register tile of rows is the finest split that keeps up with the L2 cache, and two with the
  // L3 cache.
  max_block_rows = int64_t{tile.mr} * (direction_bytes(sizes) <= target.cache_bytes ? 1 : 2);
  blocks = Dim::max(ceil_divide(sizes.batch, max_block_rows), 1);
  if (sizes.directions == 1)
    blocks = Dim::max(Dim::min(round_up(blocks, 2), sizes.batch / 2), blocks);
  for (const CellProduct &product : products) {
    Weights weights = weights_of_product(region, sizes, product);
    is_packed_ahead = can_pack_ahead(region, weights_of_product(region, sizes, products[0]));
    int64_t k = weights.k().value(), panels = ceil_divide(weights.columns().value(), tile.nr());
    int64_t panel_size = (is_packed_ahead ? k : round_up(k, int64_t{tile.lanes})) * tile.nr();
    matrices.push_back({weights, product.first_gate, k, panels, panel_size, workspace_size});
    workspace_size += sizes.directions * panels * panel_size;
    padded_columns = std::max(padded_columns, panels * tile.nr());
  }
}

void generate_step_weights(Kernel &kernel) {
  StepTiling t(kernel.region, kernel.target);
  Pointer workspace = kernel.add_workspace(t.workspace_size, DType::float32);
  int64_t count = 0;
  for (const StepTiling::Matrix &matrix : t.matrices) count += matrix.panels * t.sizes.directions;
  kernel.for_each_tile(count, t.workspace_size / 4, [&](Value item) {
    for (const StepTiling::Matrix &matrix : t.matrices) {
      int64_t own = matrix.panels * t.sizes.directions;
      kernel.code.when(is_within(item, kernel.code.size(own)), [&] {
        auto [direction, panel] = split_index(item, matrix.panels);
        pack_panel(kernel, matrix.weights, Position().at(0, direction), panel, t.tile.nr(),
                   workspace + (item * matrix.panel_size + matrix.offset));
      });
      item = item - own;
    }
  });
}

StepWeights::StepWeights(Kernel &kernel, const StepTiling &tiling)
    : code_(kernel.code), t_(tiling), microkernel_(step_microkernel(kernel.target)) {
  Pointer workspace;
  if (!t_.is_packed_ahead) workspace = kernel.add_workspace(t_.workspace_size, DType::float32);
  for (const StepTiling::Matrix &matrix : t_.matrices)
    panels_.push_back(t_.is_packed_ahead ? pack_constant(kernel, matrix.weights, t_.tile.nr())
                                         : workspace + matrix.offset);
}

void StepWeights::multiply(const CellProduct &product, const Operands &operands) const {
  size_t matrix =
      std::ranges::find(t_.matrices, product.first_gate, &StepTiling::Matrix::first_gate) -
      t_.matrices.begin();
  int64_t panels = t_.matrices[matrix].panels;
  auto for_panels = [&](int64_t together, const std::function<void(const Value &)> &body) {
    int64_t groups = panels / together;
    code_.loop(0, groups, 1, [&](const Value &number) {
      body(select(operands.is_backwards, (groups - 1) - number, number) * together);
    });
  };
  auto gemv = [&] {
    int64_t together = std::min(panels, gemv_accumulators / t_.tile.vectors);
    auto run = [&](const Value &first, int64_t count) {
      multiply_tile(matrix, operands, code_.size(0), 1, first, count);
    };
    for_panels(together, [&](const Value &first) { run(first, together); });
    if (int64_t left = panels % together; left > 0) run(code_.size(panels - left), left);
  };
  auto gemm = [&] {
    const Dim &batch = t_.sizes.batch;
    RowTiles tiles(operands.rows, {ceil_divide(batch, t_.blocks), batch / t_.blocks}, t_.tile.mr);
    for_panels(1, [&](const Value &panel) {
      tiles.for_each([&](const RowTiles::Tile &tile) {
        tiles.dispatch_mr(tile.mr, [&](int mr) {
          multiply_tile(matrix, operands, tile.first_row, mr, panel, 1);
        });
      });
    });
  };
  code_.when(equal_to(code_.size(t_.sizes.batch), 1), gemv, gemm);
}

void StepWeights::multiply_tile(size_t matrix, const Operands &operands, const Value &first_row,
                                int mr, const Value &first_panel, int64_t count) const {
  const StepTiling::Matrix &m = t_.matrices[matrix];
  int64_t nr = t_.tile.nr(), vectors = t_.tile.vectors * count;
  int lanes = t_.tile.lanes;
  Pointer panel = panels_[matrix] + (operands.direction * m.panels + first_panel) * m.panel_size;
  Pointer saved = operands.sums + (first_row * operands.sums_stride + first_panel * nr);
  TileOperands tile{microkernel_, {}, 1, panel, nr};
  Values sums;
  code_.free_vector_registers();
  for (int row = 0; row < mr; ++row) {
    tile.rows.push_back(operands.left + (first_row + row) * code_.size(operands.left_stride));
    sums = joined(std::move(sums),
                  operands.accumulates
                      ? load_vectors(saved + row * operands.sums_stride, vectors, lanes)
                      : Values(vectors, code_.number(0, DType::float32, lanes)));
  }
  if (count == 1) {
    sums = accumulate_prefetching(sums, tile, m, operands, first_row, first_panel);
  } else {
    sums = code_.loop(0, m.k, 1, sums, [&](const Value &k, Values carried) {
      Values columns;
      for (int64_t i = 0; i < count; ++i)
        columns = joined(std::move(columns),
                         load_vectors(panel + (k * nr + i * m.panel_size), t_.tile.vectors, lanes));
      add_outer_product(microkernel_, carried, tile.rows, k, columns);
      return carried;
    });
  }
  store_rows(saved, sums, static_cast<int>(vectors), operands.sums_stride);
}

Values StepWeights::accumulate_prefetching(Values sums, const TileOperands &tile,
                                           const StepTiling::Matrix &matrix,
                                           const Operands &operands, const Value &first_row,
                                           const Value &panel) const {
  constexpr int64_t line = cache_line_bytes / sizeof(float);
  int64_t lines = ceil_divide(t_.sizes.units.value(), line), mr = std::ssize(tile.rows);
  // A few k indices for each call, so that the misses overlap the arithmetic.
  auto length = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(
      std::clamp<int64_t>(matrix.panels * matrix.k / (mr * lines), 1, matrix.k))));
  length = std::max<int64_t>(length, k_unroll);
  int64_t parts = operands.prefetch ? matrix.k / length : 0;
  auto from = [&](const Value &k) {
    TileOperands later = tile;
    for (Pointer &row : later.rows) row = row + k;
    later.weights = tile.weights + k * tile.weight_k_stride;
    return later;
  };
  sums = code_.loop(0, parts, 1, sums, [&](const Value &part, const Values &carried) {
    auto [row, number] = split_index(panel * parts + part, lines);
    code_.when(row < mr, [&] { operands.prefetch(first_row + row, number * line); });
    return accumulate_tile(carried, from(part * length), code_.size(length), k_unroll);
  });
  return accumulate_tile(sums, from(code_.size(parts * length)),
                         code_.size(matrix.k - parts * length), parts > 0 ? 1 : k_unroll);
}

} // namespace sartor::codegen::cpu
