// Matmul and convolution. Which method suits depends on the sizes, so where those are symbolic each
// has a kernel, and all but one have no tiles in a run.
#include "backend/gpu/generators.h"

#include "backend/gpu/kernels/thread_groups.h"
#include "backend/gpu/kernels/tiles.h"
#include "support/integer.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::gpu {
namespace {

// With fewer rows or columns, a tile would be mostly padding.
constexpr int64_t min_tiled_lines = 5;
// Larger tiles load less for each product, but only this many of them keep a large GPU busy.
constexpr int64_t min_large_tiles = 192;
constexpr int64_t few_columns = 4096;

/// The smallest first.
std::vector<TileShape> tile_shapes(const Product &product, const Target &target) {
  if (target.matrix && product.has_half_data() && product.has_half_weights()) {
    std::vector<TileShape> shapes;
    for (int matrices : {2, 4, 8})
      shapes.push_back(TileShape::in_matrices(matrices * target.matrix->rows,
                                              matrices * target.matrix->columns, target));
    return shapes;
  }
  constexpr int slice_threads = 64, roomy_bytes = 32 << 10;
  if (dtype_size(product.sum_type) > 4) return {TileShape::in_registers(32, 32, 16, 4, 2)};
  std::vector shapes{TileShape::in_registers(32, 32, 32, 4, target.threads / slice_threads)};
  TileShape medium = TileShape::in_registers(64, 64, 16, 4, 1);
  if (target.threads >= medium.threads) shapes.push_back(medium);
  if (target.threads >= medium.threads && target.shared_bytes >= roomy_bytes)
    shapes.push_back(TileShape::in_registers(128, 128, 16, 8, 1));
  return shapes;
}

Dim tile_count(const Product &product, const TileShape &shape) {
  return product.matrices * ceil_divide(product.rows, shape.rows) *
         ceil_divide(product.columns, shape.columns);
}

void generate_tiled(Kernel &kernel, const Product &product, const TileShape &shape) {
  Shader &code = kernel.code;
  kernel.tiles = tile_count(product, shape);
  auto [rest, across] = split_index(code.tile(), ceil_divide(product.columns, shape.columns));
  auto [matrix, down] = split_index(rest, ceil_divide(product.rows, shape.rows));
  Range rows{down * shape.rows, code.size(product.rows)},
      columns{across * shape.columns, code.size(product.columns)};
  Operand data = product.data(kernel, matrix), weights = product.weights(kernel, matrix);
  Tile tile(code, shape, product.sum_type);
  Values sums = tile.add(tile.zeros(), data, rows, weights, columns,
                         {code.size(0), code.size(product.depth)});
  tile.for_each(sums, rows, columns, [&](const Value &row, const Value &column, const Value &sum) {
    product.finish(kernel, matrix, row, column, sum);
  });
}

/// A team for each sum. In a grouped convolution, neighbouring teams take neighbouring channels.
void generate_thin(Kernels &kernels, const Product &product, const Dim &is_chosen,
                   std::string_view method, bool is_grouped) {
  auto split = [&](const Value &item) {
    auto [rest, column] = split_index(item, product.columns);
    auto [outer, inner] = split_index(rest, is_grouped ? product.matrices : product.rows);
    return std::array{is_grouped ? inner : outer, is_grouped ? outer : inner, column};
  };
  auto term = [&](Kernel &kernel, const Value &item, const Value &step) {
    auto [matrix, row, column] = split(item);
    Value left = product.data(kernel, matrix).at(row, step, product.sum_type);
    return left * product.weights(kernel, matrix).at(column, step, product.sum_type);
  };
  auto finish = [&](Kernel &kernel, const Value &item, const Value &sum) {
    auto [matrix, row, column] = split(item);
    product.finish(kernel, matrix, row, column, sum);
  };
  bool along_depth = !is_grouped && (product.has_weights_along_depth() ||
                                     provably_at_most(product.columns, min_tiled_lines - 1));
  bool has_few_items = !is_grouped && !along_depth &&
                       provably_at_most(product.matrices * product.columns, few_columns);
  generate_group_reduction(kernels, {method,
                                     product.matrices * product.rows * product.columns * is_chosen,
                                     product.depth,
                                     along_depth,
                                     {"sum"},
                                     product.sum_type,
                                     term,
                                     finish,
                                     has_few_items});
}

} // namespace

void generate_product(Kernels &kernels, const Region &region) {
  Product product(region);
  auto convolution = region.root_as<ops::Convolve>();
  std::string_view method = region.fusion_root().def().name;
  bool is_grouped = convolution && convolution->groups > 1;
  // A convolution seldom has few rows.
  Dim is_tiled = is_at_least(product.columns, min_tiled_lines);
  if (!convolution) is_tiled = is_tiled * is_at_least(product.rows, min_tiled_lines);
  if (is_tiled != 1) generate_thin(kernels, product, 1 - is_tiled, method, is_grouped);

  std::vector<TileShape> shapes = tile_shapes(product, kernels.target);
  Dim is_open = is_tiled;
  for (const TileShape &shape : shapes | std::views::reverse) {
    Dim suits = 1;
    if (&shape != shapes.data()) {
      Dim is_filled = is_at_least(product.rows, shape.rows * 3 / 4) *
                      is_at_least(product.columns, shape.columns * 3 / 4);
      suits = is_at_least(tile_count(product, shape) * is_filled, min_large_tiles);
    }
    if (Dim is_chosen = is_open * suits; is_chosen != 0) {
      Kernel &kernel = kernels.add(message(method, " ", shape.rows, "x", shape.columns,
                                           shape.has_matrices() ? " in matrices" : ""),
                                   shape.threads);
      generate_tiled(kernel, product, shape);
      kernel.tiles = kernel.tiles * is_chosen;
    }
    is_open = Dim::min(is_open, 1 - suits);
  }
}

} // namespace sartor::codegen::gpu
