#include "backend/cpu/gemm/small_m.h"

#include "backend/cpu/gemm/register_tile.h"
#include "backend/cpu/loops/shuffles.h"
#include "support/platform/memory.h"

#include <bit>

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

/// The products of each vector with `count` columns from `first` on, as [vectors, count]. The lanes
/// of each are still to be added up.
Values multiply_columns(const UnpackedGemv &gemv, const Value &first, int count, bool may_overrun) {
  Code &code = code_of(first);
  DType dtype = gemv.vector.dtype;
  int lanes = code.target.lanes(dtype);
  Value stride = code.size(gemv.column_stride);
  Values sums(int64_t{gemv.vector_count} * count, code.number(0, dtype, lanes));
  return code.loop(0, gemv.k, lanes, sums, [&](const Value &k, Values carried) {
    Values xs;
    for (int j = 0; j < gemv.vector_count; ++j)
      xs.push_back((gemv.vector + (k + j * gemv.vector_step)).load(lanes));
    // Prefetch as many bytes as this iteration reads, in memory order.
    prefetch_ahead(gemv.matrix + (first * stride + k * count), int64_t{count} * lanes);
    for (int i = 0; i < count; ++i) {
      Value column = may_overrun ? min(first + i, gemv.columns - 1) : first + i;
      Value y = convert((gemv.matrix + (column * stride + k)).load(lanes), dtype);
      for (int j = 0; j < gemv.vector_count; ++j)
        carried[j * count + i] = fma(xs[j], y, carried[j * count + i]);
    }
    return carried;
  });
}

/// One SIMD vector's worth of dot products for each vector, of the columns from `first` on. More
/// vectors take fewer columns at a time, so that the sums stay in registers.
void finish_columns(const UnpackedGemv &gemv, const Value &first, const Value &mask) {
  int lanes = code_of(first).target.lanes(gemv.vector.dtype);
  int count = std::max(lanes / static_cast<int>(std::bit_ceil<unsigned>(gemv.vector_count)), 1);
  std::vector<Values> partial(gemv.vector_count);
  for (int done = 0; done < lanes; done += count) {
    Values products = multiply_columns(gemv, first + done, count, static_cast<bool>(mask));
    for (auto own = products.begin(); Values &parts : partial) {
      parts.push_back(sums_of_lanes({own, own + count}));
      own += count;
    }
  }
  Values sums;
  for (const Values &parts : partial) sums.push_back(sums_of_lanes(parts));
  gemv.finish(first, mask, sums);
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
  int64_t columns = gemv.columns.known().value();
  int64_t vectors = std::clamp<int64_t>(code.target.vector_registers / 2 / gemv.vector_count, 1,
                                        max_small_m_vectors);
  std::vector<Pointer> starts;
  starts.reserve(gemv.vector_count);
  for (int j = 0; j < gemv.vector_count; ++j) starts.push_back(gemv.vector + j * gemv.vector_step);
  while (columns / lanes % vectors != 0) --vectors;
  int64_t streams = unpacked_streams(code.target);
  Value part = split_index(gemv.k, streams).first;
  code.loop(0, columns, vectors * lanes, [&](const Value &first) {
    auto add_row = [&](const Value &k, Values carried) {
      Pointer start = gemv.matrix + (k * code.size(gemv.k_stride) + first);
      prefetch_ahead(start, vectors * lanes);
      Values row = load_vectors(start, vectors, lanes);
      for (Value &stored : row) stored = convert(stored, dtype);
      add_outer_product(microkernel, carried, starts, k * code.size(gemv.vector_stride), row);
      return carried;
    };
    Values sums(vectors * gemv.vector_count, code.number(0, dtype, lanes));
    sums = code.loop(0, part, 1, sums, [&](const Value &k, const Values &outer) {
      return code.loop(0, streams, 1, outer, [&](const Value &stream, const Values &carried) {
        return add_row(stream * part + k, carried);
      });
    });
    sums = code.loop(part * streams, gemv.k, 1, sums, add_row);
    for (int64_t i = 0; i < vectors; ++i) {
      Values results;
      for (int j = 0; j < gemv.vector_count; ++j) results.push_back(sums[j * vectors + i]);
      gemv.finish(first + i * lanes, {}, results);
    }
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
                      [&](const Value &first, const Value &mask, const Values &sums) {
                        epilogue.emit(row.at(axis, first), {axis, lanes, mask}, sums[0]);
                      }};
    lies_by_columns(contraction, lanes) ? gemv_by_columns(gemv) : gemv_by_rows(gemv);
  });
}

} // namespace sartor::codegen::cpu
