// A kernel's constants and control flow.
#include "backend/common/ir/state.h"

#include "support/shape/shape.h"

namespace sartor::codegen {
namespace {

namespace scf = mlir::scf;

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

/// Appends the code that `body` emits to `block`, then yields and returns the body's results.
template <typename Body>
Values fill_block(mlir::ImplicitLocOpBuilder &builder, mlir::Block &block, const Body &body) {
  mlir::OpBuilder::InsertionGuard restore_position(builder);
  builder.setInsertionPointToEnd(&block);
  Values results = body();
  scf::YieldOp::create(builder, unwrap_all(results));
  return results;
}

} // namespace

CodeContext::CodeContext() : state(std::make_unique<State>()) {
  state->context.loadDialect<mlir::arith::ArithDialect, mlir::math::MathDialect, scf::SCFDialect,
                             mlir::vector::VectorDialect>();
}

CodeContext::~CodeContext() = default;

// The context's own thread pool starts no thread until it is given work.
void CodeContext::share_among_threads() const { state->context.enableMultithreading(); }

mlir::Type Code::State::type(DType dtype, int lanes) {
  mlir::Type element = builder.getIntegerType(dtype == DType::boolean ? 1 : dtype_size(dtype) * 8);
  if (dtype == DType::float32) element = builder.getF32Type();
  if (dtype == DType::float64) element = builder.getF64Type();
  return lanes == 0 ? element : mlir::VectorType::get({lanes}, element);
}

Code::Code(CodeContext &context, bool is_for_gpu)
    : is_for_gpu(is_for_gpu), state(std::make_unique<State>(*context.state)) {}

Code::~Code() = default;

std::string Code::text() const {
  std::string text;
  llvm::raw_string_ostream stream(text);
  state->module->print(stream, mlir::OpPrintingFlags().assumeVerified().useLocalScope());
  return text;
}

Value Code::size(const Dim &size) {
  // A constant beyond int32 becomes an argument on a GPU, so that the runtime rejects it.
  if (!size.is_constant() || (is_for_gpu && !std::in_range<int32_t>(size.value())))
    return size_argument(size);
  return number(size.value(), is_for_gpu ? DType::int32 : DType::int64);
}

Value Code::size_argument(const Dim &size) {
  int64_t position = std::ranges::find(size_arguments_, size) - size_arguments_.begin();
  if (position == std::ssize(size_arguments_)) {
    size_arguments_.push_back(size);
    state->sizes.push_back(state->at_entry([&] { return load_size(position); }));
  }
  return state->sizes[position];
}

Value Code::number(const Operand &number, DType dtype, int lanes) {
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
    state->builder.setInsertionPointToStart(state->end_of_entry->getBlock());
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
  return lane_numbers(lanes, DType::int32) < convert(min(count, lanes), DType::int32);
}

Values Code::loop(const Operand &begin, const Operand &end, const Operand &step,
                  const Values &initial, const LoopBody &body) {
  auto index = [&](const Operand &operand) {
    return operand.value ? operand.value : size(operand.integer);
  };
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
    return body(wrap(this, op.getInductionVar(), first.dtype),
                wrap_like(op.getRegionIterArgs(), initial));
  });
  return wrap_like(op.getResults(), initial);
}

void Code::loop(const Operand &begin, const Operand &end, const Operand &step,
                const std::function<void(const Value &)> &body) {
  loop(begin, end, step, {}, [&](const Value &index, const Values &) {
    body(index);
    return Values{};
  });
}

Values Code::branch(const Value &condition, const std::function<Values()> &then,
                    const std::function<Values()> &otherwise) {
  if (std::optional<int64_t> known = condition.known()) return *known ? then() : otherwise();
  // The result types are known only once a branch is built, so build the branches first.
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

} // namespace sartor::codegen
