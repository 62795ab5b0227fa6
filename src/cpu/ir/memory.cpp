// Loads and stores. A bool is a byte in memory, and a bit in a register.
#include "cpu/ir/state.h"

namespace sartor::cpu {
namespace {

namespace LLVM = mlir::LLVM;

// Callers may pass arrays at any address.
constexpr unsigned alignment = 1;

DType stored_type(DType dtype) { return dtype == DType::boolean ? DType::uint8 : dtype; }

/// One address, or one for each lane of `offsets`.
mlir::Value address_at(const Pointer &base, const Value &offsets) {
  Code::State &state = *base.code->state;
  mlir::Type type = state.pointer_type();
  if (offsets.lanes > 0) type = mlir::VectorType::get({offsets.lanes}, type);
  return LLVM::GEPOp::create(state.builder, type, state.type(stored_type(base.dtype)), unwrap(base),
                             mlir::ValueRange{unwrap(offsets)});
}

mlir::Value mask_or_all(Code &code, const Value &mask, int lanes) {
  return unwrap(mask ? mask : code.number(true, DType::boolean, lanes));
}

/// The lane that is on, where the mask is a constant with just one.
std::optional<int64_t> only_lane(const Value &mask) {
  mlir::DenseElementsAttr constant;
  if (!mask || !mlir::matchPattern(unwrap(mask), mlir::m_Constant(&constant))) return std::nullopt;
  auto flags = constant.getValues<bool>();
  if (llvm::count(flags, true) != 1) return std::nullopt;
  return llvm::find(flags, true) - flags.begin();
}

/// Through an empty piece of assembly, behind which LLVM does not look.
mlir::Value hidden(Code &code, mlir::Value value) {
  return LLVM::InlineAsmOp::create(code.state->builder, value.getType(), mlir::ValueRange{value},
                                   "", "=r,0", false, false, LLVM::TailCallKind::None, {}, {})
      .getRes();
}

} // namespace

Pointer settled(const Pointer &address) {
  return {address.code, hidden(*address.code, unwrap(address)).getAsOpaquePointer(), address.dtype};
}

Value settled(const Value &scalar) {
  return scalar.known() ? scalar
                        : wrap(scalar.code, hidden(*scalar.code, unwrap(scalar)), scalar.dtype);
}

void finish_first(const Values &vectors) {
  Code::State &state = *vectors[0].code->state;
  if (vectors[0].lanes * dtype_size(vectors[0].dtype) != state.target.vector_bytes) return;
  llvm::SmallVector<mlir::Value> operands;
  std::string constraints;
  for (const Value &vector : vectors) {
    operands.push_back(unwrap(vector));
    constraints += state.target.is_arm() ? "w," : "v,";
  }
  LLVM::InlineAsmOp::create(state.builder, mlir::Type(), operands, "", constraints + "~{memory}",
                            true, false, LLVM::TailCallKind::None, {}, {});
}

Pointer Pointer::operator+(const Term &elements) const {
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
  mlir::Value stored = unwrap(convert(value, stored_type(dtype)));
  mlir::ImplicitLocOpBuilder &builder = code->state->builder;
  // For AVX-512, LLVM 22 merges a truncation into such a store, and then writes the wider type.
  if (std::optional<int64_t> lane = only_lane(mask))
    LLVM::StoreOp::create(builder, mlir::vector::ExtractOp::create(builder, stored, *lane),
                          unwrap(*this + *lane), alignment);
  else if (mask)
    LLVM::MaskedStoreOp::create(builder, stored, unwrap(*this), unwrap(mask), alignment);
  else
    LLVM::StoreOp::create(builder, stored, unwrap(*this), alignment);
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

void Pointer::prefetch() const {
  constexpr uint32_t for_reading = 0;
  constexpr uint32_t second_level = 2;
  constexpr uint32_t data_cache = 1;
  LLVM::Prefetch::create(code->state->builder, unwrap(*this), for_reading, second_level,
                         data_cache);
}

} // namespace sartor::cpu
