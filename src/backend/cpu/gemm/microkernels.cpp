#include "backend/cpu/gemm/microkernels.h"

#include "backend/cpu/gemm/compressed/int8_gemm.h"
#include "backend/cpu/gemm/compressed/weights.h"
#include "backend/cpu/gemm/integer/constant_weights.h"
#include "backend/cpu/gemm/rounded/bfloat16_weights.h"
#include "backend/cpu/gemm/rounded/scaled_int16.h"
#include "backend/cpu/gemm/whole_tiles/emitters.h"
#include "support/message.h"
#include "support/shape/polynomial.h"

namespace sartor::codegen::cpu {
namespace {

Value add_plain_products(const Value &sums, const Value &data, const Value &weights) {
  return fma(data, weights, sums);
}

/// x86's dot products take their unsigned operand first.
template <auto add_bytes>
Value by_unsigned_weights(const Value &sums, const Value &data, const Value &weights) {
  return add_bytes(sums, weights, data);
}

constexpr DataPacking to_scaled_int16(int64_t min_size) {
  return {DType::int16, min_size, scaled_int16_slices, reserve_scaled_panel, pack_scaled_data};
}

constexpr DataPacking to_bfloat16{DType::bfloat16, 32, bfloat16_slices, reserve_bfloat16_panel,
                                  nullptr};
constexpr DataPacking as_amx_bytes{DType::uint8, amx_byte_tile.step, amx_byte_slices, nullptr,
                                   nullptr};
constexpr DataPacking to_int8_blocks{DType::int8, 1, int8_gemm_slices, nullptr,
                                     pack_int8_gemm_data};

// Among the entries for one problem, the fastest comes first.
// clang-format off
constexpr Microkernel microkernels[] = {
    // float32, and every other type that is summed in itself.
    {.pack = pack_plain_weights, .multiply_add = add_plain_products},

    // Weight-only quantisation.
    {.data = DType::float32, .accumulator = DType::float32, .weights = WeightFormat::compressed,
     .limits = {.gemv_registers = 8},
     .pack = pack_compressed_weights, .multiply_add = add_plain_products, .gemv = compressed_gemv},

    // Quantised weights by float32 data that is rounded to int8. A narrow tile unpacks fewer
    // weights for each product. AVX-512's spare registers also hold the float32 totals.
    {.data = DType::float32, .accumulator = DType::float32,
     .weights = WeightFormat::with_packed_data, .needs = {Feature::avx512_vnni}, .kr = 4,
     .limits = {.spare_registers = 18, .gemv_registers = 16}, .pack = pack_int8_gemm_weights,
     .multiply_add = by_unsigned_weights<add_bytes_vnni>, .packing = to_int8_blocks},
    {.data = DType::float32, .accumulator = DType::float32,
     .weights = WeightFormat::with_packed_data, .needs = {Feature::avx_vnni}, .kr = 4,
     .limits = {.spare_registers = 4, .gemv_registers = 8}, .pack = pack_int8_gemm_weights,
     .multiply_add = by_unsigned_weights<add_bytes_vnni>, .packing = to_int8_blocks},
    {.data = DType::float32, .accumulator = DType::float32,
     .weights = WeightFormat::with_packed_data, .needs = {Feature::avx2}, .kr = 4,
     .limits = {.spare_registers = 6, .gemv_registers = 8}, .pack = pack_int8_gemm_weights,
     .multiply_add = by_unsigned_weights<add_bytes_pmaddubsw>, .saturates = true,
     .packing = to_int8_blocks},
    {.data = DType::float32, .accumulator = DType::float32,
     .weights = WeightFormat::with_packed_data, .needs = {Feature::dotprod}, .kr = 4,
     .limits = {.spare_registers = 8, .gemv_registers = 8}, .pack = pack_int8_gemm_weights,
     .multiply_add = add_bytes_sdot, .packing = to_int8_blocks},

    // float32 in 16 bits. On Arm, int16 is slower than float32.
    {.data = DType::float32, .accumulator = DType::float32, .weights = WeightFormat::rounded,
     .needs = {Feature::bf16}, .kr = 2,
     .pack = pack_bfloat16_weights, .packing = to_bfloat16, .whole_tile = bfmmla_tile},
    {.data = DType::float32, .accumulator = DType::float32, .weights = WeightFormat::rounded,
     .needs = {Feature::amx}, .kr = 2,
     .pack = pack_bfloat16_weights, .packing = to_bfloat16, .whole_tile = amx_bfloat16_tile},
    {.data = DType::float32, .accumulator = DType::float32, .weights = WeightFormat::rounded,
     .needs = {Feature::avx512_vnni}, .kr = 2,
     .pack = pack_scaled_weights, .multiply_add = add_pairs_vnni, .packing = to_scaled_int16(24)},
    {.data = DType::float32, .accumulator = DType::float32, .weights = WeightFormat::rounded,
     .needs = {Feature::avx_vnni}, .kr = 2,
     .pack = pack_scaled_weights, .multiply_add = add_pairs_vnni, .packing = to_scaled_int16(24)},
    {.data = DType::float32, .accumulator = DType::float32, .weights = WeightFormat::rounded,
     .needs = {Feature::avx2}, .kr = 2, .limits = {.spare_registers = 2},
     .pack = pack_scaled_weights, .multiply_add = add_pairs_pmaddwd, .packing = to_scaled_int16(64)},

    // 8-bit data.
    {.data = DType::uint8, .accumulator = DType::int32, .weights = WeightFormat::with_packed_data,
     .needs = {Feature::amx}, .kr = 4,
     .pack = pack_integer_weights, .packing = as_amx_bytes, .whole_tile = amx_byte_tile},
    {.data = DType::uint8, .accumulator = DType::int32, .needs = {Feature::avx512_vnni}, .kr = 4,
     .pack = pack_integer_weights, .multiply_add = add_bytes_vnni},
    {.data = DType::uint8, .accumulator = DType::int32, .needs = {Feature::avx_vnni}, .kr = 4,
     .pack = pack_integer_weights, .multiply_add = add_bytes_vnni},
    {.data = DType::uint8, .accumulator = DType::int32, .needs = {Feature::avx2}, .kr = 4,
     .limits = {.spare_registers = 5},
     .pack = pack_integer_weights, .multiply_add = add_bytes_pmaddubsw, .saturates = true},
    {.data = DType::int8, .accumulator = DType::int32, .needs = {Feature::dotprod}, .kr = 4,
     .pack = pack_integer_weights, .multiply_add = add_bytes_sdot},

    // 16-bit data. The two Arm entries differ only in their tile limits.
    {.data = DType::int16, .accumulator = DType::int32, .needs = {Feature::avx512_vnni}, .kr = 2,
     .pack = pack_integer_weights, .multiply_add = add_pairs_vnni},
    {.data = DType::int16, .accumulator = DType::int32, .needs = {Feature::avx_vnni}, .kr = 2,
     .pack = pack_integer_weights, .multiply_add = add_pairs_vnni},
    {.data = DType::int16, .accumulator = DType::int32, .needs = {Feature::avx2}, .kr = 2,
     .limits = {.spare_registers = 4},
     .pack = pack_integer_weights, .multiply_add = add_pairs_pmaddwd},
    {.data = DType::int16, .accumulator = DType::int32, .needs = {Feature::dotprod}, .kr = 2,
     .pack = pack_integer_weights, .multiply_add = add_pairs_neon},
    {.data = DType::int16, .accumulator = DType::int32, .needs = {Feature::neon}, .kr = 2,
     .limits = {.spare_registers = 4},
     .pack = pack_integer_weights, .multiply_add = add_pairs_neon},
};
// clang-format on

const Microkernel *find_microkernel(const GemmProblem &problem, const Target &target) {
  for (const Microkernel &entry : microkernels) {
    bool has_types = entry.data
                         ? entry.data == problem.data && entry.accumulator == problem.accumulator
                         : problem.data == problem.accumulator;
    if (has_types && entry.weights == problem.weights && target.features.has_all(entry.needs))
      return &entry;
  }
  return nullptr;
}

const Microkernel *if_packing_pays(const Microkernel *entry, const Dim &k, const Dim &columns) {
  if (!entry) return nullptr;
  int64_t too_small = entry->packing.value().min_size - 1;
  return provably_at_most(k, too_small) || provably_at_most(columns, too_small) ? nullptr : entry;
}

} // namespace

const Microkernel &select_microkernel(const GemmProblem &problem, const Target &target) {
  const Microkernel *entry = find_microkernel(problem, target);
  if (!entry)
    fail("internal error: ", target.name, " has no GEMM micro-kernel that sums ", problem.data,
         " in ", problem.accumulator);
  return *entry;
}

const Microkernel *byte_microkernel(const Target &target) {
  return find_microkernel({target.bytes(), DType::int32}, target);
}

const Microkernel *rounding_microkernel(const Dim &k, const Dim &columns, const Target &target) {
  GemmProblem problem{DType::float32, DType::float32, WeightFormat::rounded};
  return if_packing_pays(find_microkernel(problem, target), k, columns);
}

const Microkernel *packing_microkernel(DType data, const Dim &k, const Dim &columns,
                                       const Target &target) {
  GemmProblem problem{data, is_float(data) ? data : DType::int32, WeightFormat::with_packed_data};
  return if_packing_pays(find_microkernel(problem, target), k, columns);
}

} // namespace sartor::codegen::cpu
