// Matmul, and convolution as an implicit GEMM. The best method depends on the sizes. If those are
// symbolic, each method gets a kernel, and a run dispatches no workgroups for all but one.
#include "backend/gpu/generators.h"

#include "backend/gpu/kernels/thread_groups.h"
#include "backend/gpu/kernels/tiles.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::gpu {
namespace {

// With fewer rows or columns, a tile would be mostly padding.
constexpr int64_t min_tiled_lines = 5;
// Larger tiles load less for each multiply-add, but a large GPU needs this many to stay busy.
constexpr int64_t min_large_tiles = 192;
constexpr int64_t few_columns = 4096;

/// The candidate tile shapes, smallest first.
std::vector<TileShape> tile_shapes(const Matmul &matmul, const Target &target) {
  if (target.matrix && matmul.has_half_data() && matmul.has_half_weights()) {
    std::vector<TileShape> shapes;
    for (int matrices : {2, 4, 8})
      shapes.push_back(TileShape::in_matrices(matrices * target.matrix->rows,
                                              matrices * target.matrix->columns, target));
    return shapes;
  }
  constexpr int slice_threads = 64, roomy_bytes = 32 << 10;
  if (dtype_size(matmul.sum_type) > 4) return {TileShape::in_registers(32, 32, 16, 4, 2)};
  std::vector shapes{TileShape::in_registers(32, 32, 32, 4, target.threads / slice_threads)};
  TileShape medium = TileShape::in_registers(64, 64, 16, 4, 1);
  if (target.threads >= medium.threads) shapes.push_back(medium);
  if (target.threads >= medium.threads && target.shared_bytes >= roomy_bytes)
    shapes.push_back(TileShape::in_registers(128, 128, 16, 8, 1));
  return shapes;
}

Dim tile_count(const Matmul &matmul, const TileShape &shape) {
  return matmul.matrices * ceil_divide(matmul.rows, shape.rows) *
         ceil_divide(matmul.columns, shape.columns);
}

void generate_tiled(Kernel &kernel, const Matmul &matmul, const TileShape &shape) {
  Shader &code = kernel.code;
  kernel.tiles = tile_count(matmul, shape);
  auto [rest, across] = split_index(code.tile(), ceil_divide(matmul.columns, shape.columns));
  auto [matrix, down] = split_index(rest, ceil_divide(matmul.rows, shape.rows));
  Range rows{down * shape.rows, code.size(matmul.rows)},
      columns{across * shape.columns, code.size(matmul.columns)};
  MatmulOperand data = matmul.data(kernel, matrix), weights = matmul.weights(kernel, matrix);
  Tile tile(code, shape, matmul.sum_type);
  Values sums =
      tile.add(tile.zeros(), data, rows, weights, columns, {code.size(0), code.size(matmul.k)});
  tile.for_each(sums, rows, columns, [&](const Value &row, const Value &column, const Value &sum) {
    matmul.finish(kernel, matrix, row, column, sum);
  });
}

/// For small M or N: a thread group reduces each output element. In a grouped convolution, adjacent
/// thread groups take adjacent channels.
void generate_small_m(Kernels &kernels, const Matmul &matmul, const Dim &is_chosen,
                      std::string_view method, bool is_grouped) {
  auto split = [&](const Value &item) {
    auto [rest, column] = split_index(item, matmul.columns);
    auto [outer, inner] = split_index(rest, is_grouped ? matmul.matrices : matmul.rows);
    return std::array{is_grouped ? inner : outer, is_grouped ? outer : inner, column};
  };
  auto term = [&](Kernel &kernel, const Value &item, const Value &k_index) {
    auto [matrix, row, column] = split(item);
    Value left = matmul.data(kernel, matrix).at(row, k_index, matmul.sum_type);
    return left * matmul.weights(kernel, matrix).at(column, k_index, matmul.sum_type);
  };
  auto finish = [&](Kernel &kernel, const Value &item, const Value &sum) {
    auto [matrix, row, column] = split(item);
    matmul.finish(kernel, matrix, row, column, sum);
  };
  bool is_k_contiguous = !is_grouped && (matmul.has_k_contiguous_weights() ||
                                         provably_at_most(matmul.columns, min_tiled_lines - 1));
  bool has_few_items = !is_grouped && !is_k_contiguous &&
                       provably_at_most(matmul.matrices * matmul.columns, few_columns);
  generate_group_reduction(kernels, {method,
                                     matmul.matrices * matmul.rows * matmul.columns * is_chosen,
                                     matmul.k,
                                     is_k_contiguous,
                                     {ReduceKind::sum},
                                     matmul.sum_type,
                                     term,
                                     finish,
                                     has_few_items});
}

} // namespace

void generate_matmul(Kernels &kernels, const Region &region) {
  Matmul matmul(region);
  auto convolution = region.root_as<ops::Convolve>();
  std::string_view method = region.fusion_root().def().name;
  bool is_grouped = convolution && convolution->groups > 1;
  // A convolution seldom has few rows.
  Dim is_tiled = is_at_least(matmul.columns, min_tiled_lines);
  if (!convolution) is_tiled = is_tiled * is_at_least(matmul.rows, min_tiled_lines);
  if (is_tiled != 1) generate_small_m(kernels, matmul, 1 - is_tiled, method, is_grouped);

  std::vector<TileShape> shapes = tile_shapes(matmul, kernels.target);
  Dim is_open = is_tiled;
  for (const TileShape &shape : shapes | std::views::reverse) {
    Dim suits = 1;
    if (&shape != shapes.data()) {
      Dim is_filled = is_at_least(matmul.rows, shape.rows * 3 / 4) *
                      is_at_least(matmul.columns, shape.columns * 3 / 4);
      suits = is_at_least(tile_count(matmul, shape) * is_filled, min_large_tiles);
    }
    if (Dim is_chosen = is_open * suits; is_chosen != 0) {
      Kernel &kernel = kernels.add(message(method, " ", shape.rows, "x", shape.columns,
                                           shape.has_matrices() ? " in matrices" : ""),
                                   shape.threads);
      generate_tiled(kernel, matmul, shape);
      kernel.tiles = kernel.tiles * is_chosen;
    }
    is_open = Dim::min(is_open, 1 - suits);
  }
}

} // namespace sartor::codegen::gpu
