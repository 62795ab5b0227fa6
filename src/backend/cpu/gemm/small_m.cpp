#include "backend/cpu/gemm/small_m.h"

#include "backend/cpu/gemm/register_tile.h"
#include "backend/cpu/loops/shuffles.h"
#include "support/platform/memory.h"

namespace sartor::codegen::cpu {
namespace {

constexpr int64_t max_small_m_vectors = 8;
constexpr int64_t prefetch_bytes = 512;

/// Keys and values come in shorter runs than weights do, so they take at most four streams.
int64_t unpacked_streams(const Target &target) {
  return std::min<int64_t>(target.weight_streams, 4);
}

const Dim &k_stride_of(const Weights &weights) { return weights.view.strides.end()[-2]; }

bool lies_by_columns(const Contraction &c, int lanes) {
  return k_stride_of(c.weights) == 1 && c.k_stride == 1 && c.k.is_constant() && c.k % lanes == 0;
}

bool lies_by_rows(const Contraction &c, int lanes) {
  const Dim &columns = c.weights.columns();
  return c.weights.view.strides.back() == 1 && columns.is_constant() && columns % lanes == 0;
}

void prefetch_ahead(const Pointer &start, int64_t elements) {
  for (int64_t offset = 0; offset < elements * dtype_size(start.dtype); offset += cache_line_bytes)
    (start.as(DType::uint8) + (prefetch_bytes + offset)).prefetch();
}

/// One vector's worth of dot products, of the columns from `first` on.
void finish_columns(const UnpackedGemv &gemv, const Value &first, const Value &mask) {
  Code &code = code_of(first);
  DType dtype = gemv.vector.dtype;
  int lanes = code.target.lanes(dtype);
  Value stride = code.size(gemv.column_stride);
  Values sums(lanes, code.number(0, dtype, lanes));
  sums = code.loop(0, gemv.k, lanes, sums, [&](const Value &k, Values carried) {
    Value x = (gemv.vector + k).load(lanes);
    // Prefetch as many bytes as this iteration reads, in memory order.
    prefetch_ahead(gemv.matrix + (first * stride + k * lanes), int64_t{lanes} * lanes);
    for (int i = 0; i < lanes; ++i) {
      Value column = mask ? min(first + i, gemv.columns - 1) : first + i;
      Value stored = (gemv.matrix + (column * stride + k)).load(lanes);
      carried[i] = fma(x, convert(stored, dtype), carried[i]);
    }
    return carried;
  });
  gemv.finish(first, mask, sums_of_lanes(sums));
}

} // namespace

void gemv_by_columns(const UnpackedGemv &gemv) {
  Code &code = code_of(gemv.k);
  int lanes = code.target.lanes(gemv.vector.dtype);
  int64_t streams = unpacked_streams(code.target);
  Value part = split_index(gemv.columns, streams * lanes).first * lanes;
  code.loop(0, part, lanes, [&](const Value &first) {
    code.loop(0, streams, 1,
              [&](const Value &stream) { finish_columns(gemv, stream * part + first, {}); });
  });
  code.loop(part * streams, gemv.columns, lanes, [&](const Value &first) {
    finish_columns(gemv, first, code.first_lanes(min(gemv.columns - first, lanes), lanes));
  });
}

void gemv_by_rows(const UnpackedGemv &gemv) {
  Code &code = code_of(gemv.k);
  DType dtype = gemv.vector.dtype;
  const Microkernel &microkernel = select_microkernel({dtype, dtype}, code.target);
  int lanes = code.target.lanes(dtype);
  int64_t columns = gemv.columns.known().value(), vectors = max_small_m_vectors;
  while (columns / lanes % vectors != 0) --vectors;
  int64_t streams = unpacked_streams(code.target);
  Value part = split_index(gemv.k, streams).first;
  code.loop(0, columns, vectors * lanes, [&](const Value &first) {
    auto add_row = [&](const Value &k, Values carried) {
      Pointer start = gemv.matrix + (k * code.size(gemv.k_stride) + first);
      prefetch_ahead(start, vectors * lanes);
      Values row = load_vectors(start, vectors, lanes);
      for (Value &stored : row) stored = convert(stored, dtype);
      add_outer_product(microkernel, carried, {gemv.vector}, k * code.size(gemv.vector_stride),
                        row);
      return carried;
    };
    Values sums(vectors, code.number(0, dtype, lanes));
    sums = code.loop(0, part, 1, sums, [&](const Value &k, const Values &outer) {
      return code.loop(0, streams, 1, outer, [&](const Value &stream, const Values &carried) {
        return add_row(stream * part + k, carried);
      });
    });
    sums = code.loop(part * streams, gemv.k, 1, sums, add_row);
    for (int64_t i = 0; i < vectors; ++i) gemv.finish(first + i * lanes, {}, sums[i]);
  });
}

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
    UnpackedGemv gemv{contraction.data.base + row.offset_in(code, contraction.data.view),
                      contraction.k_stride,
                      matrix,
                      k_stride_of(contraction.weights),
                      contraction.weights.view.strides.back(),
                      code.size(contraction.k),
                      code.size(contraction.weights.columns()),
                      [&](const Value &first, const Value &mask, const Value &sums) {
                        epilogue.emit(row.at(axis, first), {axis, lanes, mask}, sums);
                      }};
    lies_by_columns(contraction, lanes) ? gemv_by_columns(gemv) : gemv_by_rows(gemv);
  });
}

} // namespace sartor::codegen::cpu
