#include "backend/cpu/gemm/small_m.h"

#include "backend/cpu/gemm/register_tile.h"
#include "backend/cpu/loops/shuffles.h"
#include "support/platform/memory.h"

namespace sartor::codegen::cpu {
namespace {

constexpr int64_t max_small_m_vectors = 8;
// One core gets more memory bandwidth from several interleaved streams than from one.
constexpr int64_t streams = 4;
constexpr int64_t prefetch_bytes = 512;

const Dim &k_stride_of(const Weights &weights) { return weights.view.strides.end()[-2]; }

/// Whether each column is contiguous and a whole number of vectors long, as attention's keys are.
bool lies_by_columns(const Contraction &c, int lanes) {
  return k_stride_of(c.weights) == 1 && c.k_stride == 1 && c.k.is_constant() && c.k % lanes == 0;
}

/// Whether each row is contiguous and a whole number of vectors long, as attention's values are.
bool lies_by_rows(const Contraction &c, int lanes) {
  const Dim &columns = c.weights.columns();
  return c.weights.view.strides.back() == 1 && columns.is_constant() && columns % lanes == 0;
}

struct SmallMGemm {
  void by_columns() const {
    Value columns = code.size(c.weights.columns());
    Value part = split_index(columns, streams * lanes).first * lanes;
    code.loop(0, part, lanes, [&](const Value &first) {
      code.loop(0, streams, 1,
                [&](const Value &stream) { finish_columns(stream * part + first, {axis, lanes}); });
    });
    for_each_vector({{c.weights.columns(), axis}, part * streams, columns}, lanes,
                    [&](const Value &first, const Lanes &where) { finish_columns(first, where); });
  }

  void finish_columns(const Value &first, const Lanes &where) const {
    Value last = code.size(c.weights.columns() - 1),
          stride = code.size(c.weights.view.strides.back());
    Values sums(lanes, code.number(0, c.sum_type, lanes));
    sums = code.loop(0, code.size(c.k), lanes, sums, [&](const Value &k, Values carried) {
      Value x = (data + k).load(lanes);
      // Prefetch as many bytes as this iteration reads, in memory order.
      prefetch(matrix + (first * stride + k * lanes), int64_t{lanes} * lanes);
      for (int i = 0; i < lanes; ++i) {
        Value column = where.mask ? min(first + i, last) : first + i;
        carried[i] = fma(x, (matrix + (column * stride + k)).load(lanes), carried[i]);
      }
      return carried;
    });
    sums = transposed(sums);
    for (int i = lanes - 1; i > 0; --i) sums[(i - 1) / 2] = sums[(i - 1) / 2] + sums[i];
    epilogue.emit(row.at(axis, first), where, sums[0]);
  }

  void by_rows() const {
    int64_t columns = c.weights.columns().value(), vectors = max_small_m_vectors;
    while (columns / lanes % vectors != 0) --vectors;
    Value k_count = code.size(c.k), part = split_index(k_count, streams).first;
    code.loop(0, columns, vectors * lanes, [&](const Value &first) {
      auto add_row = [&](const Value &k, Values carried) {
        Pointer start = matrix + (k * code.size(k_stride_of(c.weights)) + first);
        prefetch(start, vectors * lanes);
        add_outer_product(*c.microkernel, carried, {data}, k * code.size(c.k_stride),
                          load_vectors(start, vectors, lanes));
        return carried;
      };
      Values sums(vectors, code.number(0, c.sum_type, lanes));
      sums = code.loop(0, part, 1, sums, [&](const Value &k, const Values &outer) {
        return code.loop(0, streams, 1, outer, [&](const Value &stream, const Values &carried) {
          return add_row(stream * part + k, carried);
        });
      });
      sums = code.loop(part * streams, k_count, 1, sums, add_row);
      for (int64_t i = 0; i < vectors; ++i)
        epilogue.emit(row.at(axis, first + i * lanes), {axis, lanes}, sums[i]);
    });
  }

  static void prefetch(const Pointer &start, int64_t elements) {
    for (int64_t offset = 0; offset < elements * dtype_size(start.dtype);
         offset += cache_line_bytes)
      (start.as(DType::uint8) + (prefetch_bytes + offset)).prefetch();
  }

  Code &code;
  const Contraction &c;
  const Epilogue &epilogue;
  int lanes;
  /// The result's column axis.
  int64_t axis;
  Position row;
  Pointer data, matrix;
};

} // namespace

bool can_multiply_unpacked(const Contraction &contraction, const Target &target) {
  int lanes = target.lanes(contraction.sum_type);
  return contraction.taps.empty() && is_float(contraction.sum_type) &&
         (lies_by_columns(contraction, lanes) || lies_by_rows(contraction, lanes));
}

void multiply_unpacked(Kernel &kernel, const Contraction &contraction, const Epilogue &epilogue,
                       const StageRows &rows) {
  Code &code = kernel.code;
  int lanes = kernel.target.lanes(contraction.sum_type);
  int64_t axis = std::ssize(contraction.shape) - 1;
  Pointer matrix = kernel.read(contraction.weights.tensor).base +
                   rows.outer.offset_in(code, contraction.weights.view);
  code.loop(rows.first, rows.end, 1, [&](const Value &number) {
    Position row = rows.outer.at(axis - 1, number);
    SmallMGemm gemm{code,
                    contraction,
                    epilogue,
                    lanes,
                    axis,
                    row,
                    contraction.data.base + row.offset_in(code, contraction.data.view),
                    matrix};
    lies_by_columns(contraction, lanes) ? gemm.by_columns() : gemm.by_rows();
  });
}

} // namespace sartor::codegen::cpu
