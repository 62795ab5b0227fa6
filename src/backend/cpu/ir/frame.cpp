// The kernel function: its arguments, run-time errors and external calls.
#include "backend/cpu/ir/state.h"

#include "backend/cpu/matrix_instructions.h"
#include "runtime/device/cpu/kernel_image.h"

namespace sartor::codegen::cpu {
namespace {

namespace LLVM = mlir::LLVM;
namespace scf = mlir::scf;

LLVM::LLVMFuncOp function_of(const Code &code) {
  return code.state->end_of_entry->getParentOfType<LLVM::LLVMFuncOp>();
}

enum Argument : uint8_t {
  buffers_argument,
  dims_argument,
  first_argument,
  end_argument,
  scratch_argument
};

Pointer pointer_argument(Code &code, Argument argument, DType dtype) {
  return {&code, function_of(code).getArgument(argument).getAsOpaquePointer(), dtype};
}

Pointer run_error_slot(Code &code) { return code.header_field(offsetof(ScratchHeader, run_error)); }

/// LLVM's loop strength reduction, which runs for Arm, improves only innermost loops, but searches
/// through the terms of all outer indices, which takes up to a third of the compile time. A freeze
/// hides an index from it.
void hide_outer_index(scf::ForOp loop) {
  if (is_innermost(loop)) return;
  auto builder = mlir::OpBuilder::atBlockBegin(loop.getBody());
  auto frozen = LLVM::FreezeOp::create(builder, loop.getLoc(), loop.getInductionVar());
  loop.getInductionVar().replaceAllUsesExcept(frozen, frozen);
}

} // namespace

Code::Code(CodeContext &context, const Target &target)
    : codegen::Code(context, false), target(target) {
  mlir::ImplicitLocOpBuilder &builder = state->builder;
  mlir::Type pointer = pointer_type(*state);
  mlir::Type i64 = builder.getI64Type();
  builder.setInsertionPointToEnd(state->module->getBody());
  auto function = LLVM::LLVMFuncOp::create(
      builder, "kernel",
      LLVM::LLVMFunctionType::get(builder.getI32Type(), {pointer, pointer, i64, i64, pointer}));
  builder.setInsertionPointToEnd(function.addEntryBlock(builder));
  state->end_of_entry = LLVM::ZeroOp::create(builder, pointer);
  run_error_slot(*this).store(size(0));
}

void Code::finish() {
  if (used_extensions.has(Feature::amx)) AmxTiles::release(*this);
  LLVM::ReturnOp::create(state->builder,
                         unwrap(convert(run_error_slot(*this).load(), DType::int32)));
  state->end_of_entry->erase();
  if (target.is_arm()) state->module->walk(hide_outer_index);
}

void Code::report(int run_error, const Value &value) {
  header_field(offsetof(ScratchHeader, run_error_value)).store(value);
  run_error_slot(*this).store(size(run_error));
}

Value Code::first_tile() {
  return wrap(this, function_of(*this).getArgument(first_argument), DType::int64);
}
Value Code::end_tile() {
  return wrap(this, function_of(*this).getArgument(end_argument), DType::int64);
}

Pointer Code::buffer(int number, DType dtype) {
  void *&address = buffers_[number];
  if (!address)
    address = state->at_entry([&] {
      Pointer slot = pointer_argument(*this, buffers_argument, DType::int64) + number;
      return LLVM::LoadOp::create(state->builder, pointer_type(*state), unwrap(slot))
          .getResult()
          .getAsOpaquePointer();
    });
  return {this, address, dtype};
}

Value Code::load_size(int64_t position) {
  return (pointer_argument(*this, dims_argument, DType::int64) + position).load();
}

Pointer Code::header_field(size_t offset) {
  return (pointer_argument(*this, scratch_argument, DType::uint8) + offset).as(DType::int64);
}

Pointer Code::scratch(DType dtype) {
  return (pointer_argument(*this, scratch_argument, DType::uint8) + scratch_header_bytes).as(dtype);
}

Value Code::call_outside(std::string_view name, const Values &arguments) {
  const Value &first = arguments[0];
  auto callee = state->module->lookupSymbol<LLVM::LLVMFuncOp>(name);
  if (!callee) {
    mlir::OpBuilder::InsertionGuard restore_position(state->builder);
    state->builder.setInsertionPoint(function_of(*this));
    mlir::Type real = state->type(first.dtype);
    callee = LLVM::LLVMFuncOp::create(
        state->builder, name,
        LLVM::LLVMFunctionType::get(real, llvm::SmallVector(arguments.size(), real)));
  }
  int lanes = std::ranges::max(arguments, {}, &Value::lanes).lanes;
  mlir::Value result = unwrap(number(0, first.dtype, lanes));
  for (int64_t i = 0; i < std::max(lanes, 1); ++i) {
    auto scalars = llvm::map_to_vector(
        arguments, [&](const Value &x) { return unwrap(x.lanes > 0 ? lane(x, i) : x); });
    mlir::Value scalar = LLVM::CallOp::create(state->builder, callee, scalars).getResult();
    result = lanes > 0
                 ? mlir::vector::InsertOp::create(state->builder, scalar, result, i).getResult()
                 : scalar;
  }
  return wrap(this, result, first.dtype);
}

} // namespace sartor::codegen::cpu
