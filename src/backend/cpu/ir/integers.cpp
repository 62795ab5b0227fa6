// Integer instructions that LLVM would not select by itself.
#include "backend/cpu/ir/state.h"

#include "backend/cpu/ir/byte_lookup.h"
#include "backend/cpu/ir/byte_pairs.h"
#include "backend/cpu/ir/narrowing.h"
#include "support/message.h"
#include "support/shape/shape.h"

namespace sartor::codegen::cpu {
namespace {

namespace LLVM = mlir::LLVM;

/// Bitcasts `x` to lanes of `dtype`, whatever their size.
Value split_lanes(const Value &x, DType dtype) {
  Code::State &state = *x.code->state;
  auto lanes = static_cast<int>(x.lanes * dtype_size(x.dtype) / dtype_size(dtype));
  return wrap(x.code, LLVM::BitcastOp::create(state.builder, state.type(dtype, lanes), unwrap(x)),
              dtype);
}

Value call_intrinsic(const std::string &name, DType dtype, int lanes, const Values &arguments) {
  Code::State &state = *arguments[0].code->state;
  auto operands = llvm::map_to_vector(arguments, [](const Value &x) { return unwrap(x); });
  auto call = LLVM::CallIntrinsicOp::create(state.builder, state.type(dtype, lanes),
                                            state.builder.getStringAttr(name), operands);
  return wrap(arguments[0].code, call.getResult(0), dtype);
}

/// Calls a dot product of `extension`, whose operands have lanes of type `element`.
Value call_dot_product(Feature extension, const std::string &name, DType element, const Value &sums,
                       const Value &data, const Value &weights) {
  code_of(sums).used_extensions.add(extension);
  return call_intrinsic(name, DType::int32, sums.lanes,
                        {sums, split_lanes(data, element), split_lanes(weights, element)});
}

Value call_vnni(std::string_view instruction, DType element, const Value &sums, const Value &data,
                const Value &weights) {
  bool is_avx512 = code_of(sums).target.features.has(Feature::avx512_vnni);
  return call_dot_product(is_avx512 ? Feature::avx512_vnni : Feature::avx_vnni,
                          message("llvm.x86.avx512.", instruction, ".", sums.lanes * 32), element,
                          sums, data, weights);
}

bool spans_two_registers(const Value &sums) {
  return !code_of(sums).target.has_whole_vectors() && sums.lanes > 8;
}

/// Applies `add` to each half of the operands, for the test target, whose vectors are two
/// registers.
Value by_halves(Value (*add)(const Value &, const Value &, const Value &), const Values &operands) {
  int64_t half = operands[0].lanes / 2;
  auto from = [&](int64_t first) {
    Values parts;
    for (const Value &x : operands)
      parts.push_back(shuffled(x, x, axis_range(first, first + half)));
    return add(parts[0], parts[1], parts[2]);
  };
  Value low = from(0);
  return shuffled(low, from(half), axis_range(0, 2 * half));
}

Value x86_pair_products(const Value &a, const Value &b) {
  return call_intrinsic(a.lanes == 16 ? "llvm.x86.avx2.pmadd.wd" : "llvm.x86.avx512.pmaddw.d.512",
                        DType::int32, a.lanes / 2, {a, b});
}

Value pmaddubsw(const Value &unsigned_bytes, const Value &signed_bytes) {
  Value a = split_lanes(unsigned_bytes, DType::int8), b = split_lanes(signed_bytes, DType::int8);
  return call_intrinsic(a.lanes == 32 ? "llvm.x86.avx2.pmadd.ub.sw"
                                      : "llvm.x86.avx512.pmaddubs.w.512",
                        DType::int16, a.lanes / 2, {a, b});
}

} // namespace

Value add_bytes_pmaddubsw(const Value &sums, const Value &data, const Value &weights) {
  if (spans_two_registers(sums)) return by_halves(add_bytes_pmaddubsw, {sums, data, weights});
  Value pairs = pmaddubsw(data, weights);
  return sums + x86_pair_products(pairs, sums.code->number(1, DType::int16, pairs.lanes));
}

Value add_byte_pairs_in_int16(const Value &sums, const Value &data, const Value &weights) {
  if (spans_two_registers(sums)) return by_halves(add_byte_pairs_in_int16, {sums, data, weights});
  Value pairs = pmaddubsw(weights, data);
  return split_lanes(split_lanes(sums, DType::int16) + pairs, DType::int32);
}

Value add_signed_bytes_pmaddubsw(const Value &sums, const Value &data, const Value &weights) {
  if (spans_two_registers(sums))
    return by_halves(add_signed_bytes_pmaddubsw, {sums, data, weights});
  // The weights' signs move to the data. Their magnitudes are at most 128, so no pair saturates.
  Value x = split_lanes(data, DType::int8), signs = split_lanes(weights, DType::int8);
  auto with_signs = [&](const Value &bytes) {
    // AVX-512 has no psignb.
    if (bytes.lanes == 32)
      return call_intrinsic("llvm.x86.avx2.psign.b", DType::int8, 32, {bytes, signs});
    Value opposite = 0 - bytes;
    return select(signs < 0, opposite, bytes);
  };
  Value magnitudes = with_signs(signs);
  return add_bytes_pmaddubsw(sums, magnitudes, with_signs(x));
}

Value add_bytes_vnni(const Value &sums, const Value &data, const Value &weights) {
  return call_vnni("vpdpbusd", DType::int8, sums, data, weights);
}

Value add_bytes_sdot(const Value &sums, const Value &data, const Value &weights) {
  return call_dot_product(Feature::dotprod, "llvm.aarch64.neon.sdot", DType::int8, sums, data,
                          weights);
}

Value add_pairs_pmaddwd(const Value &sums, const Value &data, const Value &weights) {
  if (spans_two_registers(sums)) return by_halves(add_pairs_pmaddwd, {sums, data, weights});
  Value x = split_lanes(data, DType::int16), y = split_lanes(weights, DType::int16);
  return sums + x86_pair_products(x, y);
}

Value add_pairs_vnni(const Value &sums, const Value &data, const Value &weights) {
  return call_vnni("vpdpwssd", DType::int16, sums, data, weights);
}

Value add_pairs_neon(const Value &sums, const Value &data, const Value &weights) {
  Value x = split_lanes(data, DType::int16), y = split_lanes(weights, DType::int16);
  Value wide = convert(x, DType::int32);
  Value products = wide * convert(y, DType::int32);
  std::array halves{shuffled(products, products, axis_range(0, sums.lanes)),
                    shuffled(products, products, axis_range(sums.lanes, x.lanes))};
  return sums +
         call_intrinsic("llvm.aarch64.neon.addp", DType::int32, sums.lanes, {halves[0], halves[1]});
}

Value looked_up_bytes(const Value &table, const Value &indices) {
  if (spans_two_registers(indices)) {
    auto half = [&](int64_t first) {
      return looked_up_bytes(table, shuffled(indices, indices, axis_range(first, first + 8)));
    };
    Value low = half(0);
    return shuffled(low, half(8), axis_range(0, 16));
  }
  Value bytes = split_lanes(indices, DType::uint8);
  // pshufb looks up within each 16 bytes.
  Ints repeats(bytes.lanes);
  for (int64_t i = 0; i < bytes.lanes; ++i) repeats[i] = i % table.lanes;
  const char *name = bytes.lanes == 16   ? "llvm.aarch64.neon.tbl1"
                     : bytes.lanes == 32 ? "llvm.x86.avx2.pshuf.b"
                                         : "llvm.x86.avx512.pshuf.b.512";
  return split_lanes(
      call_intrinsic(name, DType::uint8, bytes.lanes, {shuffled(table, table, repeats), bytes}),
      indices.dtype);
}

bool can_pack_to_bytes(const Target &target, int lanes) {
  return target.has_mask_registers() && (lanes == 32 || lanes == 64);
}

Value packed_to_bytes(const Value &x) {
  auto words_from = [&](int64_t first) {
    Value low = shuffled(x, x, axis_range(first, first + 16));
    return call_intrinsic("llvm.x86.avx512.packssdw.512", DType::int16, 32,
                          {low, shuffled(x, x, axis_range(first + 16, first + 32))});
  };
  Value low = words_from(0);
  Value bytes = call_intrinsic("llvm.x86.avx512.packuswb.512", DType::uint8, 64,
                               {low, x.lanes == 64 ? words_from(32) : low});
  // The packs work within each 128 bits, and so interleave the registers in groups of four lanes.
  Ints groups;
  for (int64_t i = 0; i < x.lanes / 4; ++i) groups.push_back(i % 4 * 4 + i / 4);
  Value mixed = split_lanes(bytes, DType::int32);
  return split_lanes(shuffled(mixed, mixed, groups), DType::uint8);
}

Value nearest_integer(const Value &x) {
  return call_intrinsic("llvm.lrint", DType::int32, x.lanes, {x});
}

} // namespace sartor::codegen::cpu
