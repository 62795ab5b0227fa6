// Loads and stores. A bool is a byte in memory, and a bit in a register.
#include "backend/cpu/ir/state.h"

#include "backend/cpu/ir/prefetch.h"
#include "support/message.h"
#include "support/shape/shape.h"

#include <bit>

namespace sartor::codegen::cpu {
namespace {

namespace LLVM = mlir::LLVM;

// Callers may pass arrays at any address.
constexpr unsigned alignment = 1;

DType stored_type(DType dtype) { return dtype == DType::boolean ? DType::uint8 : dtype; }

/// One address, or one for each lane of `offsets`.
mlir::Value address_at(const Pointer &base, const Value &offsets) {
  Code::State &state = *base.code->state;
  mlir::Type type = pointer_type(state);
  if (offsets.lanes > 0) type = mlir::VectorType::get({offsets.lanes}, type);
  return LLVM::GEPOp::create(state.builder, type, state.type(stored_type(base.dtype)), unwrap(base),
                             mlir::ValueRange{unwrap(offsets)});
}

mlir::Value mask_or_all(Code &code, const Value &mask, int lanes) {
  return unwrap(mask ? mask : code.number(true, DType::boolean, lanes));
}

/// Consecutive lanes. `count` is a power of two.
struct LaneRun {
  int64_t first, count;
};

/// The plain stores that replace a store under a constant mask, where they are better. A masked
/// store costs some AVX2 CPUs 12 cycles. For AVX-512, LLVM 22 merges a truncation into a masked
/// store of one lane, and then wrongly writes the wider type.
std::optional<std::vector<LaneRun>> plain_stores_for(const Value &mask) {
  mlir::DenseElementsAttr constant;
  if (!mask || !mlir::matchPattern(unwrap(mask), mlir::m_Constant(&constant))) return std::nullopt;
  std::vector<bool> flags(constant.value_begin<bool>(), constant.value_end<bool>());
  const Target &target = code_of(mask).target;
  if (target.has_mask_registers() && mask.lanes <= target.lanes(DType::float32) &&
      llvm::count(flags, true) != 1)
    return std::nullopt;
  std::vector<LaneRun> runs;
  for (auto lane = llvm::find(flags, true); lane != flags.end();) {
    auto length = static_cast<uint64_t>(std::find(lane, flags.end(), false) - lane);
    runs.push_back({lane - flags.begin(), static_cast<int64_t>(std::bit_floor(length))});
    lane = std::find(lane + runs.back().count, flags.end(), true);
  }
  return runs;
}

/// Passes `value` through empty inline assembly, which LLVM cannot optimise across.
mlir::Value hidden(codegen::Code &code, mlir::Value value) {
  return LLVM::InlineAsmOp::create(code.state->builder, value.getType(), mlir::ValueRange{value},
                                   "", "=r,0", false, false, LLVM::TailCallKind::None, {}, {})
      .getRes();
}

// LLVM's localities.
constexpr uint32_t into_l1 = 3, into_l2 = 2;

void emit_prefetch(const Pointer &address, bool is_for_writing, uint32_t locality = into_l2) {
  constexpr uint32_t data_cache = 1;
  LLVM::Prefetch::create(address.code->state->builder, unwrap(address), is_for_writing ? 1 : 0,
                         locality, data_cache);
}

} // namespace

Pointer opaque(const Pointer &address) {
  return {address.code, hidden(*address.code, unwrap(address)).getAsOpaquePointer(), address.dtype};
}

Value opaque(const Value &scalar) {
  return scalar.known() ? scalar
                        : wrap(scalar.code, hidden(*scalar.code, unwrap(scalar)), scalar.dtype);
}

void scheduling_barrier(const Values &vectors) {
  Code::State &state = *vectors[0].code->state;
  const Target &target = code_of(vectors[0]).target;
  if (vectors[0].lanes * dtype_size(vectors[0].dtype) != target.vector_bytes ||
      !target.has_whole_vectors())
    return;
  llvm::SmallVector<mlir::Value> operands;
  std::string constraints;
  for (const Value &vector : vectors) {
    operands.push_back(unwrap(vector));
    constraints += target.is_arm() ? "w," : "v,";
  }
  LLVM::InlineAsmOp::create(state.builder, mlir::Type(), operands, "", constraints + "~{memory}",
                            true, false, LLVM::TailCallKind::None, {}, {});
}

void Code::free_vector_registers() {
  // AVX-512 and NEON have registers to spare.
  if (target.vector_registers > 16) return;
  std::vector<std::string> registers;
  registers.reserve(target.vector_registers);
  for (int64_t i = 0; i < target.vector_registers; ++i)
    registers.push_back(message("~{ymm", i, "}"));
  LLVM::InlineAsmOp::create(state->builder, mlir::Type(), mlir::ValueRange(), "",
                            join(registers, ","), true, false, LLVM::TailCallKind::None, {}, {});
}

Value Code::lockstep_barrier(const Value &x) {
  int lanes = target.lanes(x.dtype);
  if (x.lanes <= lanes || x.dtype != DType::float32) return x;
  Values registers;
  for (int first = 0; first < x.lanes; first += lanes)
    registers.push_back(shuffled(x, x, axis_range(first, first + lanes)));
  scheduling_barrier(registers);
  return x;
}

Pointer select(const Value &condition, const Pointer &a, const Pointer &b) {
  mlir::Value chosen =
      a.code->state->builder.createOrFold<LLVM::SelectOp>(unwrap(condition), unwrap(a), unwrap(b));
  return {a.code, chosen.getAsOpaquePointer(), a.dtype};
}

Pointer Pointer::operator+(const Operand &elements) const {
  Value offset = elements.value ? elements.value : code->size(elements.integer);
  if (offset.known() == 0) return *this;
  return {code, address_at(*this, offset).getAsOpaquePointer(), dtype};
}

Value Pointer::load(int lanes, const Value &mask) const {
  Code::State &state = *code->state;
  DType stored = stored_type(dtype);
  mlir::Type type = state.type(stored, lanes);
  mlir::Value loaded =
      mask ? LLVM::MaskedLoadOp::create(state.builder, type, unwrap(*this), unwrap(mask),
                                        unwrap(code->number(0, stored, lanes)), alignment)
                 .getResult()
           : LLVM::LoadOp::create(state.builder, type, unwrap(*this), alignment).getResult();
  return convert(wrap(code, loaded, stored), dtype);
}

void Pointer::store(const Value &value, const Value &mask) const {
  Value stored = convert(value, stored_type(dtype));
  mlir::ImplicitLocOpBuilder &builder = code->state->builder;
  if (std::optional<std::vector<LaneRun>> runs = plain_stores_for(mask)) {
    for (auto [first, count] : *runs) {
      mlir::Value part = count == 1
                             ? mlir::vector::ExtractOp::create(builder, unwrap(stored), first)
                             : unwrap(shuffled(stored, stored, axis_range(first, first + count)));
      LLVM::StoreOp::create(builder, part, unwrap(*this + first), alignment);
    }
  } else if (mask) {
    LLVM::MaskedStoreOp::create(builder, unwrap(stored), unwrap(*this), unwrap(mask), alignment);
  } else {
    LLVM::StoreOp::create(builder, unwrap(stored), unwrap(*this), alignment);
  }
}

Value Pointer::gather(const Value &offsets, const Value &mask) const {
  Code::State &state = *code->state;
  Value zeros = code->number(0, stored_type(dtype), offsets.lanes);
  mlir::Value addresses = address_at(*this, offsets);
  mlir::Value loaded = LLVM::masked_gather::create(
      state.builder, unwrap(zeros).getType(), addresses, mask_or_all(*code, mask, offsets.lanes),
      unwrap(zeros), alignment);
  return convert(wrap(code, loaded, zeros.dtype), dtype);
}

void Pointer::scatter(const Value &offsets, const Value &value, const Value &mask) const {
  mlir::Value stored = unwrap(convert(value, stored_type(dtype)));
  LLVM::masked_scatter::create(code->state->builder, stored, address_at(*this, offsets),
                               mask_or_all(*code, mask, offsets.lanes), alignment);
}

void Pointer::prefetch() const { emit_prefetch(*this, false); }

void prefetch_into_l1(const Pointer &address) { emit_prefetch(address, false, into_l1); }

void Pointer::prefetch_for_writing() const { emit_prefetch(*this, true); }

} // namespace sartor::codegen::cpu
