// The frame of a kernel: its arguments, constants and control flow.
#include "cpu/ir/state.h"

#include "base/shape.h"
#include "runtime/kernel_image.h"

namespace sartor::cpu {
namespace {

namespace LLVM = mlir::LLVM;
namespace scf = mlir::scf;

enum Argument : uint8_t {
  buffers_argument,
  dims_argument,
  first_argument,
  end_argument,
  scratch_argument
};

Pointer pointer_argument(Code &code, Argument argument, DType dtype) {
  return {&code, code.state->function.getArgument(argument).getAsOpaquePointer(), dtype};
}

Pointer fault_slot(Code &code) { return code.header_field(offsetof(ScratchHeader, fault)); }

/// LLVM's strength reduction improves only innermost loops, but searches through the terms of all
/// outer indices, for up to a third of a compile. It does not look behind a freeze.
void hide_outer_index(scf::ForOp loop) {
  auto stop = [](scf::ForOp) { return mlir::WalkResult::interrupt(); };
  if (!loop.getBody()->walk(stop).wasInterrupted()) return;
  auto builder = mlir::OpBuilder::atBlockBegin(loop.getBody());
  auto frozen = LLVM::FreezeOp::create(builder, loop.getLoc(), loop.getInductionVar());
  loop.getInductionVar().replaceAllUsesExcept(frozen, frozen);
}

llvm::SmallVector<mlir::Value> unwrap_all(const Values &values) {
  return llvm::map_to_vector(values, [](const Value &value) { return unwrap(value); });
}

/// `values` with the element types of `like`.
Values wrap_like(mlir::ValueRange values, const Values &like) {
  Values wrapped;
  for (auto [value, model] : llvm::zip_equal(values, like))
    wrapped.push_back(wrap(model.code, value, model.dtype));
  return wrapped;
}

/// Fills a new block of `region` with what `body` emits, and gives what it yields.
template <typename Body>
Values fill_block(mlir::ImplicitLocOpBuilder &builder, mlir::Block &block, const Body &body) {
  mlir::OpBuilder::InsertionGuard restore_position(builder);
  builder.setInsertionPointToEnd(&block);
  Values results = body();
  scf::YieldOp::create(builder, unwrap_all(results));
  return results;
}

} // namespace

CodeContext::CodeContext(const Target &target) : state(std::make_unique<State>(target)) {
  state->context.loadDialect<mlir::arith::ArithDialect, LLVM::LLVMDialect, scf::SCFDialect,
                             mlir::vector::VectorDialect>();
}

CodeContext::~CodeContext() = default;

mlir::Type Code::State::type(DType dtype, int lanes) {
  mlir::Type element = builder.getIntegerType(dtype == DType::boolean ? 1 : dtype_size(dtype) * 8);
  if (dtype == DType::float32) element = builder.getF32Type();
  if (dtype == DType::float64) element = builder.getF64Type();
  return lanes == 0 ? element : mlir::VectorType::get({lanes}, element);
}

Code::Code(CodeContext &context) : state(std::make_unique<State>(*context.state)) {
  mlir::ImplicitLocOpBuilder &builder = state->builder;
  mlir::Type pointer = state->pointer_type();
  mlir::Type i64 = builder.getI64Type();
  builder.setInsertionPointToEnd(state->module->getBody());
  state->function = LLVM::LLVMFuncOp::create(
      builder, kernel_name,
      LLVM::LLVMFunctionType::get(builder.getI32Type(), {pointer, pointer, i64, i64, pointer}));
  builder.setInsertionPointToEnd(state->function.addEntryBlock(builder));
  state->end_of_entry = LLVM::ZeroOp::create(builder, pointer);
  fault_slot(*this).store(size(0));
}

Code::~Code() = default;

std::string Code::finish() {
  LLVM::ReturnOp::create(state->builder, unwrap(convert(fault_slot(*this).load(), DType::int32)));
  state->end_of_entry->erase();
  std::string text;
  llvm::raw_string_ostream stream(text);
  state->module->print(stream, mlir::OpPrintingFlags().assumeVerified().useLocalScope());
  return text;
}

void Code::report(int fault, const Value &value) {
  header_field(offsetof(ScratchHeader, faulty_value)).store(value);
  fault_slot(*this).store(size(fault));
}

Value Code::first_tile() {
  return wrap(this, state->function.getArgument(first_argument), DType::int64);
}
Value Code::end_tile() {
  return wrap(this, state->function.getArgument(end_argument), DType::int64);
}

Pointer Code::buffer(int number, DType dtype) {
  mlir::Value &address = state->buffers[number];
  if (!address)
    address = state->at_entry([&] {
      Pointer slot = pointer_argument(*this, buffers_argument, DType::int64) + number;
      return LLVM::LoadOp::create(state->builder, state->pointer_type(), unwrap(slot));
    });
  return {this, address.getAsOpaquePointer(), dtype};
}

Pointer Code::header_field(size_t offset) {
  return (pointer_argument(*this, scratch_argument, DType::uint8) + offset).as(DType::int64);
}

Pointer Code::scratch(DType dtype) {
  return (pointer_argument(*this, scratch_argument, DType::uint8) + scratch_header_bytes).as(dtype);
}

Value Code::size(const Dim &size) {
  if (size.is_constant()) return number(size.value(), DType::int64);
  int64_t position = std::ranges::find(size_arguments_, size) - size_arguments_.begin();
  if (position == std::ssize(size_arguments_)) {
    size_arguments_.push_back(size);
    state->sizes.push_back(state->at_entry(
        [&] { return (pointer_argument(*this, dims_argument, DType::int64) + position).load(); }));
  }
  return state->sizes[position];
}

Value Code::number(const Term &number, DType dtype, int lanes) {
  mlir::Type element = state->type(dtype);
  mlir::TypedAttr attribute;
  if (mlir::isa<mlir::FloatType>(element))
    attribute = state->builder.getFloatAttr(element, number.real);
  else
    attribute = state->builder.getIntegerAttr(
        element, llvm::APInt(64, number.integer, true).trunc(element.getIntOrFloatBitWidth()));
  if (lanes > 0)
    attribute = mlir::DenseElementsAttr::get(
        mlir::cast<mlir::VectorType>(state->type(dtype, lanes)), mlir::Attribute(attribute));
  mlir::Value &constant = state->constants[attribute];
  if (!constant) {
    mlir::OpBuilder::InsertionGuard restore_position(state->builder);
    state->builder.setInsertionPointToStart(&state->function.front());
    constant = mlir::arith::ConstantOp::create(state->builder, attribute);
  }
  return wrap(this, constant, dtype);
}

Value Code::lane_numbers(int lanes, DType dtype) {
  Ints numbers = axis_range(0, lanes);
  auto attribute = mlir::cast<mlir::TypedAttr>(state->builder.getI64VectorAttr(numbers));
  return convert(
      wrap(this, mlir::arith::ConstantOp::create(state->builder, attribute), DType::int64), dtype);
}

Value Code::first_lanes(const Value &count, int lanes) {
  return lane_numbers(lanes, DType::int32) < convert(lesser(count, lanes), DType::int32);
}

Values Code::loop(const Term &begin, const Term &end, const Term &step, const Values &initial,
                  const LoopBody &body) {
  auto index = [&](const Term &term) { return term.value ? term.value : size(term.integer); };
  Value first = index(begin);
  Value last = index(end);
  Value stride = index(step);
  std::optional<int64_t> span =
      first.known() && last.known() ? (last - first).known() : std::nullopt;
  if (span && *span <= 0) return initial;
  if (span && *span <= stride.known().value_or(0)) return body(first, initial);
  auto op = scf::ForOp::create(state->builder, unwrap(first), unwrap(last), unwrap(stride),
                               unwrap_all(initial), [](auto &, auto, auto, auto) {});
  fill_block(state->builder, *op.getBody(), [&] {
    return body(wrap(this, op.getInductionVar(), DType::int64),
                wrap_like(op.getRegionIterArgs(), initial));
  });
  hide_outer_index(op);
  return wrap_like(op.getResults(), initial);
}

void Code::loop(const Term &begin, const Term &end, const Term &step,
                const std::function<void(const Value &)> &body) {
  loop(begin, end, step, {}, [&](const Value &index, const Values &) {
    body(index);
    return Values{};
  });
}

Values Code::branch(const Value &condition, const std::function<Values()> &then,
                    const std::function<Values()> &otherwise) {
  if (std::optional<int64_t> known = condition.known()) return *known ? then() : otherwise();
  // The result types are known only once a side is built, so the sides are built first.
  auto sides = scf::IfOp::create(state->builder, mlir::TypeRange(), unwrap(condition), true, true);
  Values results = fill_block(state->builder, *sides.thenBlock(), then);
  fill_block(state->builder, *sides.elseBlock(), otherwise);
  if (results.empty()) return {};
  auto op = scf::IfOp::create(state->builder, sides.thenYield().getOperandTypes(),
                              unwrap(condition), false, false);
  op.getThenRegion().takeBody(sides.getThenRegion());
  op.getElseRegion().takeBody(sides.getElseRegion());
  sides.erase();
  return wrap_like(op.getResults(), results);
}

void Code::when(const Value &condition, const std::function<void()> &then,
                const std::function<void()> &otherwise) {
  auto side = [](const std::function<void()> &emit) {
    return [&emit] {
      if (emit) emit();
      return Values{};
    };
  };
  branch(condition, side(then), side(otherwise));
}

} // namespace sartor::cpu
