// BFMMLA, AMX and the emulation of AMX.
#include "backend/cpu/ir/state.h"

#include "backend/common/conversions.h"
#include "backend/cpu/matrix_instructions.h"

#include <llvm/ADT/StringExtras.h>

#include <cfloat>

namespace sartor::codegen::cpu {
namespace {

namespace LLVM = mlir::LLVM;

/// The 32-bit elements in a row of a tile.
constexpr int tile_lanes = AmxTiles::row_bytes / 4;

mlir::Type bfloat16_vector(Code::State &state, int64_t lanes) {
  return mlir::VectorType::get({lanes}, state.builder.getBF16Type());
}

/// The tile numbers come first, as immediates.
void call_amx(Code &code, std::string_view instruction, std::initializer_list<int> tiles,
              std::initializer_list<mlir::Value> others = {}) {
  llvm::SmallVector<mlir::Value> operands;
  for (int tile : tiles) operands.push_back(unwrap(code.number(tile, DType::int8)));
  operands.append(others);
  mlir::ImplicitLocOpBuilder &builder = code.state->builder;
  LLVM::CallIntrinsicOp::create(
      builder, builder.getStringAttr("llvm.x86." + llvm::Twine(instruction)), operands);
}

/// On its first call for a kernel, requires AMX and configures the tiles at the kernel's entry.
void require_amx(Code &code) {
  if (code.used_extensions.has(Feature::amx)) return;
  code.used_extensions.add(Feature::amx);
  // The palette, then from byte 16 each tile's bytes per row as uint16, and from byte 48 its rows.
  std::array<uint8_t, 64> bytes{1};
  for (int tile = 0; tile < AmxTiles::count; ++tile) {
    bytes[16 + 2 * tile] = AmxTiles::row_bytes;
    bytes[48 + tile] = AmxTiles::rows;
  }
  Code::State &state = *code.state;
  mlir::ImplicitLocOpBuilder &builder = state.builder;
  LLVM::GlobalOp global;
  {
    mlir::OpBuilder::InsertionGuard restore_position(builder);
    builder.setInsertionPointToStart(state.module->getBody());
    global =
        LLVM::GlobalOp::create(builder, LLVM::LLVMArrayType::get(builder.getI8Type(), bytes.size()),
                               true, LLVM::Linkage::Private, "tile_configuration",
                               builder.getStringAttr(llvm::toStringRef(bytes)));
  }
  state.at_entry([&] {
    mlir::Value address = LLVM::AddressOfOp::create(builder, global);
    call_amx(code, "ldtilecfg", {}, {address});
    return address;
  });
}

Pointer stack_array(Code &code, int64_t count, DType dtype) {
  Code::State &state = *code.state;
  void *address = state.at_entry([&] {
    return LLVM::AllocaOp::create(state.builder, pointer_type(state), state.type(dtype),
                                  unwrap(code.size(count)))
        .getResult()
        .getAsOpaquePointer();
  });
  return {&code, address, dtype};
}

Value without_subnormals(const Value &x) {
  return select(apply(Builtin::abs, x) < double{FLT_MIN}, 0, x);
}

/// The low or the high bfloat16 of each int32, as AMX reads it.
Value bfloat16_half(const Value &pairs, int half) {
  return without_subnormals(bit_cast(pairs >> 16 * half << 16, DType::float32));
}

} // namespace

Value rounded_to_bfloat16(const Value &x) {
  Code &code = code_of(x);
  if (code.target.emulates_amx)
    return bit_cast(encode(without_subnormals(x), DType::bfloat16), DType::uint16);
  if (code.target.is_arm())
    code.used_extensions.add(Feature::bf16);
  else
    require_amx(code);
  Code::State &state = *code.state;
  mlir::Value rounded =
      LLVM::FPTruncOp::create(state.builder, bfloat16_vector(state, x.lanes), unwrap(x));
  return wrap(&code,
              LLVM::BitcastOp::create(state.builder, state.type(DType::uint16, x.lanes), rounded),
              DType::uint16);
}

Value add_matrix_product_bfmmla(const Value &sums, const Value &data, const Value &weights) {
  Code &code = code_of(sums);
  code.used_extensions.add(Feature::bf16);
  Code::State &state = *code.state;
  llvm::SmallVector<mlir::Value> operands{unwrap(sums)};
  for (const Value &x : {data, weights})
    operands.push_back(
        LLVM::BitcastOp::create(state.builder, bfloat16_vector(state, 8), unwrap(x)));
  auto call = LLVM::CallIntrinsicOp::create(state.builder, operands[0].getType(),
                                            state.builder.getStringAttr("llvm.aarch64.neon.bfmmla"),
                                            operands);
  return wrap(&code, call.getResult(0), DType::float32);
}

AmxTiles::AmxTiles(Code &code) : code_(code) {
  if (code.target.emulates_amx)
    emulated_ = stack_array(code, int64_t{count} * rows * tile_lanes, DType::int32);
  else
    require_amx(code);
}

void AmxTiles::release(Code &code) { call_amx(code, "tilerelease", {}); }

Pointer AmxTiles::emulated_row(int tile, const Value &row) const {
  return emulated_ + (row + tile * rows) * tile_lanes;
}

void AmxTiles::zero(int tile) const {
  if (!emulated_.handle) return call_amx(code_, "tilezero", {tile});
  code_.loop(0, rows, 1, [&](const Value &row) {
    emulated_row(tile, row).store(code_.number(0, DType::int32, tile_lanes));
  });
}

void AmxTiles::load(int tile, const Pointer &first, const Value &stride) const {
  if (!emulated_.handle)
    return call_amx(code_, "tileloadd64", {tile}, {unwrap(first), unwrap(stride)});
  code_.loop(0, rows, 1, [&](const Value &row) {
    Value loaded = (first.as(DType::uint8) + row * stride).as(DType::int32).load(tile_lanes);
    emulated_row(tile, row).store(loaded);
  });
}

void AmxTiles::store(int tile, const Pointer &first, const Value &stride) const {
  if (!emulated_.handle)
    return call_amx(code_, "tilestored64", {tile}, {unwrap(first), unwrap(stride)});
  code_.loop(0, rows, 1, [&](const Value &row) {
    Value loaded = emulated_row(tile, row).load(tile_lanes);
    (first.as(DType::uint8) + row * stride).as(DType::int32).store(loaded);
  });
}

void AmxTiles::multiply_add(DType data_type, int sums, int data, int weights) const {
  if (emulated_.handle) return emulate_multiply_add(data_type, sums, data, weights);
  call_amx(code_, data_type == DType::bfloat16 ? "tdpbf16ps" : "tdpbusd", {sums, data, weights});
}

/// As in Intel's manual, the even and the odd elements of K are summed apart.
void AmxTiles::emulate_multiply_add(DType data_type, int sums, int data, int weights) const {
  DType sum_type = data_type == DType::bfloat16 ? DType::float32 : DType::int32;
  auto add_half = [&](Value sum, const Value &x, const Value &y, int half) {
    if (sum_type == DType::float32) {
      Value left = bfloat16_half(x, half);
      return without_subnormals(fma(left, bfloat16_half(y, half), sum));
    }
    for (int byte : {half, half + 2}) {
      Value left = (x >> 8 * byte) & 0xff;
      sum = sum + left * (y << (24 - 8 * byte) >> 24);
    }
    return sum;
  };
  code_.loop(0, rows, 1, [&](const Value &row) {
    Values halves = code_.loop(0, tile_lanes, 1, Values(2, code_.number(0, sum_type, tile_lanes)),
                               [&](const Value &k, Values carried) {
                                 Value x = (emulated_row(data, row) + k).load();
                                 Value y = emulated_row(weights, k).load(tile_lanes);
                                 for (int half : {0, 1})
                                   carried[half] = add_half(carried[half], x, y, half);
                                 return carried;
                               });
    Pointer target = emulated_row(sums, row).as(sum_type);
    Value products = halves[0] + halves[1];
    target.store(target.load(tile_lanes) + products);
  });
}

} // namespace sartor::codegen::cpu
