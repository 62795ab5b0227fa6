// A shader is built as a function of the spirv dialect whose body also has arith, math and scf ops.
#include "backend/gpu/shader.h"

#include "backend/common/ir/state.h"
#include "backend/gpu/ir/mlir.h"
#include "runtime/device/vulkan/arguments.h"
#include "support/dtype/element.h"

namespace sartor::codegen::gpu {
namespace {

namespace spirv = mlir::spirv;
using spirv::MemoryAccess;
using spirv::StorageClass;

enum Member : uint8_t { addresses_member, sizes_member };
// Indices into the `addresses_member` array of the push constants.
enum Address : uint8_t { more_address, run_errors_address, first_buffer_address };

spirv::ModuleOp module_of(const Code &code) {
  return code.state->end_of_entry->getParentOfType<spirv::ModuleOp>();
}

/// Adds a global variable, and returns its address, which is usable anywhere in the function.
template <typename... Arguments>
mlir::Value add_global(Code &code, mlir::Type type, StorageClass storage, Arguments... arguments) {
  mlir::ImplicitLocOpBuilder &builder = code.state->builder;
  mlir::OpBuilder::InsertionGuard restore_position(builder);
  builder.setInsertionPoint(code.state->end_of_entry->getParentOp());
  std::string name = message("global", module_of(code).getBody()->getOperations().size());
  auto global = spirv::GlobalVariableOp::create(builder, spirv::PointerType::get(type, storage),
                                                name, arguments...);
  builder.setInsertionPoint(code.state->end_of_entry);
  return spirv::AddressOfOp::create(builder, global);
}

DType stored_type(DType dtype) { return dtype == DType::boolean ? DType::uint8 : dtype; }

/// Only cooperative matrices need memory that is typed as float16.
bool holds_halves(const Memory &memory) {
  return memory.kind == Memory::Kind::shared && memory.dtype == DType::float16;
}

mlir::Value address_of(const Memory &memory, const Operand &index, int count) {
  Code::State &state = *memory.code->state;
  Value position = index.value ? index.value : memory.code->size(index.integer);
  mlir::Value base = mlir::Value::getFromOpaquePointer(memory.handle);
  if (memory.kind == Memory::Kind::shared)
    return spirv::AccessChainOp::create(state.builder, base, unwrap(position));
  // No tensor has more than 2^31 bytes.
  Value offset =
      convert(convert(position, DType::uint32) * dtype_size(memory.dtype), DType::uint64);
  mlir::Type type = state.type(stored_type(memory.dtype), count == 1 ? 0 : count);
  return spirv::ConvertUToPtrOp::create(
      state.builder, spirv::PointerType::get(type, StorageClass::PhysicalStorageBuffer),
      unwrap(wrap(memory.code, base, DType::uint64) + offset));
}

std::pair<spirv::MemoryAccessAttr, mlir::IntegerAttr> access_to(const Memory &memory, int count) {
  mlir::Builder &builder = memory.code->state->builder;
  if (memory.kind == Memory::Kind::shared) return {};
  MemoryAccess access = memory.kind == Memory::Kind::buffer
                            ? MemoryAccess::Aligned
                            : MemoryAccess::Aligned | MemoryAccess::Volatile;
  return {builder.getAttr<spirv::MemoryAccessAttr>(access),
          builder.getI32IntegerAttr(static_cast<int32_t>(count * dtype_size(memory.dtype)))};
}

mlir::Type matrix_type(Shader &code, MatrixUse use) {
  const vulkan::MatrixShape &shape = code.target.matrix.value();
  code.features.insert({shape.feature(), vulkan::subgroup_feature(code.target.subgroup_size)});
  mlir::Builder &builder = code.state->builder;
  return spirv::CooperativeMatrixType::get(
      use == MatrixUse::sums ? mlir::Type(builder.getF32Type()) : builder.getF16Type(),
      use == MatrixUse::right ? shape.depth : shape.rows,
      use == MatrixUse::left ? shape.depth : shape.columns, spirv::Scope::Subgroup,
      static_cast<spirv::CooperativeMatrixUseKHR>(use));
}

template <typename Op>
Value across_subgroup(Shader &code, const Value &x) {
  code.features.emplace(vulkan::subgroups_feature);
  return wrap(&code,
              Op::create(code.state->builder, unwrap(x).getType(), spirv::Scope::Subgroup,
                         spirv::GroupOperation::Reduce, unwrap(x), nullptr),
              x.dtype);
}

/// Empty for a type that every device has.
std::string feature_for(mlir::Type type) {
  if (auto vector = mlir::dyn_cast<mlir::VectorType>(type)) type = vector.getElementType();
  if (!type.isF16() && !type.isF64() && !type.isInteger(8) && !type.isInteger(16)) return {};
  return message(type.isInteger() ? "int" : "float", type.getIntOrFloatBitWidth());
}

/// The fields of one load lie within 32 bits, and so in at most two words.
Values load_fields(const Memory &memory, const Value &index, int count) {
  int bits = memory.field_bits;
  Memory words{memory.code, memory.handle, DType::uint32};
  // The position in bits could overflow, so it counts from a multiple of 32 elements.
  Value bit = (index & 31) * bits, whole_words = (index >> 5) * bits;
  Value word = whole_words + (bit >> 5), shift = convert(bit & 31, DType::uint32);
  Value fields = words.load(word) >> shift;
  if (32 % bits != 0) {
    Value next = words.load(word + 1) << 1;
    fields = fields | (next << (31 - shift));
  }
  Values values;
  for (int i = 0; i < count; ++i) {
    Value field = (fields >> i * bits) & ((1 << bits) - 1);
    values.push_back(bit_cast(convert(field, DType::uint8), memory.dtype));
  }
  return values;
}

} // namespace

Value Memory::load(const Operand &index) const {
  return load(index.value ? index.value : code->size(index.integer), 1)[0];
}

Values Memory::load(const Value &index, int count) const {
  if (field_bits > 0) return load_fields(*this, index, count);
  mlir::ImplicitLocOpBuilder &builder = code->state->builder;
  auto [access, alignment] = access_to(*this, count);
  mlir::Value loaded =
      spirv::LoadOp::create(builder, address_of(*this, index, count), access, alignment);
  Values values;
  for (int32_t i = 0; i < count; ++i) {
    mlir::Value element =
        count == 1 ? loaded : spirv::CompositeExtractOp::create(builder, loaded, i);
    values.push_back(convert(wrap(code, element, stored_type(dtype)), dtype));
  }
  return values;
}

void Memory::store(const Operand &index, const Value &value) const {
  mlir::ImplicitLocOpBuilder &builder = code->state->builder;
  mlir::Value stored = unwrap(convert(value, stored_type(dtype)));
  if (holds_halves(*this))
    stored = mlir::arith::BitcastOp::create(builder, builder.getF16Type(), stored);
  auto [access, alignment] = access_to(*this, 1);
  spirv::StoreOp::create(builder, address_of(*this, index, 1), stored, access, alignment);
}

Shader::Shader(CodeContext &context, const Target &target, int threads)
    : Code(context, true), target(target), threads(threads) {
  context.state->context.loadDialect<spirv::SPIRVDialect>();
  mlir::ImplicitLocOpBuilder &builder = state->builder;
  builder.setInsertionPointToEnd(state->module->getBody());
  auto module = spirv::ModuleOp::create(builder, spirv::AddressingModel::PhysicalStorageBuffer64,
                                        spirv::MemoryModel::GLSL450);
  builder.setInsertionPointToEnd(module.getBody());
  auto function = spirv::FuncOp::create(builder, "main", builder.getFunctionType({}, {}));
  builder.setInsertionPointToEnd(function.addEntryBlock());
  state->end_of_entry = spirv::UndefOp::create(builder, builder.getI32Type());

  auto arguments = spirv::StructType::get(
      {spirv::ArrayType::get(builder.getI64Type(), first_buffer_address + vulkan::pushed_buffers,
                             sizeof(uint64_t)),
       spirv::ArrayType::get(builder.getI32Type(), 1 + vulkan::pushed_sizes, sizeof(int32_t))},
      {0, offsetof(vulkan::Arguments, first_tile)}, {},
      {{spirv::Decoration::Block, builder.getUnitAttr()}});
  arguments_ = add_global(*this, arguments, StorageClass::PushConstant).getAsOpaquePointer();
}

Value Shader::pushed(int member, int index, DType dtype) {
  return state->at_entry([&] {
    std::array path{unwrap(size(member)), unwrap(size(index))};
    // A struct member's index must be a constant of the spirv dialect.
    path[0] = spirv::ConstantOp::create(state->builder, path[0].getType(),
                                        state->builder.getI32IntegerAttr(member));
    mlir::Value address = spirv::AccessChainOp::create(
        state->builder, mlir::Value::getFromOpaquePointer(arguments_), path);
    return wrap(this, spirv::LoadOp::create(state->builder, address), dtype);
  });
}

Value Shader::builtin(uint32_t number, bool has_axes) {
  Value &value = builtins_[number];
  if (value) return value;
  mlir::Value address = add_global(*this, state->type(DType::int32, has_axes ? 3 : 0),
                                   StorageClass::Input, static_cast<spirv::BuiltIn>(number));
  return value = state->at_entry([&] {
    mlir::Value loaded = spirv::LoadOp::create(state->builder, address);
    return wrap(this,
                has_axes ? spirv::CompositeExtractOp::create(state->builder, loaded, 0) : loaded,
                DType::int32);
  });
}

Value Shader::thread() {
  return builtin(static_cast<uint32_t>(spirv::BuiltIn::LocalInvocationIndex), false);
}

Value Shader::tile() {
  Value group = builtin(static_cast<uint32_t>(spirv::BuiltIn::WorkgroupId), true);
  return group + pushed(sizes_member, 0, DType::int32);
}

Value Shader::subgroup() {
  features.emplace(vulkan::subgroups_feature);
  return builtin(static_cast<uint32_t>(spirv::BuiltIn::SubgroupId), false);
}

Value Shader::subgroup_count() {
  return builtin(static_cast<uint32_t>(spirv::BuiltIn::NumSubgroups), false);
}

Memory Shader::more_arguments() {
  return {this, pushed(addresses_member, more_address, DType::uint64).handle, DType::int64};
}

Memory Shader::run_errors() {
  return {this, pushed(addresses_member, run_errors_address, DType::uint64).handle, DType::int64};
}

Memory Shader::buffer(int number, DType dtype) {
  void *&address = buffers_[number];
  if (!address && number < vulkan::pushed_buffers)
    address = pushed(addresses_member, first_buffer_address + number, DType::uint64).handle;
  if (!address)
    address =
        state
            ->at_entry([&] { return more_arguments().load(2 * (number - vulkan::pushed_buffers)); })
            .handle;
  return {this, address, dtype};
}

Value Shader::load_size(int64_t position) {
  if (position < vulkan::pushed_sizes)
    return pushed(sizes_member, static_cast<int>(1 + position), DType::int32);
  return convert(more_arguments().load(2 * (position - vulkan::pushed_sizes) + 1), DType::int32);
}

Memory Shader::add_shared(int64_t count, DType dtype) {
  shared_bytes += static_cast<int>(count * dtype_size(dtype));
  Memory memory{this, nullptr, dtype, Memory::Kind::shared};
  mlir::Type element =
      holds_halves(memory) ? state->builder.getF16Type() : state->type(stored_type(dtype));
  memory.handle = add_global(*this, spirv::ArrayType::get(element, count), StorageClass::Workgroup)
                      .getAsOpaquePointer();
  return memory;
}

void Shader::barrier(bool for_buffers) {
  using Semantics = spirv::MemorySemantics;
  Semantics semantics = Semantics::AcquireRelease | Semantics::WorkgroupMemory;
  spirv::ControlBarrierOp::create(state->builder, spirv::Scope::Workgroup, spirv::Scope::Workgroup,
                                  for_buffers ? semantics | Semantics::UniformMemory : semantics);
}

Value Shader::is_elected() {
  return wrap(this, spirv::GroupNonUniformElectOp::create(state->builder, spirv::Scope::Subgroup),
              DType::boolean);
}
Value Shader::subgroup_sum(const Value &x) {
  return across_subgroup<spirv::GroupNonUniformFAddOp>(*this, x);
}
Value Shader::subgroup_max(const Value &x) {
  return across_subgroup<spirv::GroupNonUniformFMaxOp>(*this, x);
}

Value Shader::zero_matrix() {
  mlir::Value zero = unwrap(number(0, DType::float32));
  return wrap(this,
              spirv::CompositeConstructOp::create(state->builder,
                                                  matrix_type(*this, MatrixUse::sums), zero),
              DType::float32);
}

Value Shader::load_matrix(MatrixUse use, const Memory &memory, const Value &start, int pitch,
                          bool by_columns) {
  using Layout = spirv::CooperativeMatrixLayoutKHR;
  auto op = spirv::KHRCooperativeMatrixLoadOp::create(
      state->builder, matrix_type(*this, use), address_of(memory, start, 1),
      by_columns ? Layout::ColumnMajor : Layout::RowMajor, unwrap(size(pitch)), nullptr, nullptr);
  return wrap(this, op, memory.dtype);
}

void Shader::store_matrix(const Value &sums, const Memory &memory, const Value &start, int pitch) {
  spirv::KHRCooperativeMatrixStoreOp::create(
      state->builder, address_of(memory, start, 1), unwrap(sums),
      spirv::CooperativeMatrixLayoutKHR::RowMajor, unwrap(size(pitch)), nullptr, nullptr);
}

Value Shader::add_matrix_product(const Value &sums, const Value &left, const Value &right) {
  return wrap(this,
              spirv::KHRCooperativeMatrixMulAddOp::create(state->builder, unwrap(left),
                                                          unwrap(right), unwrap(sums)),
              sums.dtype);
}

Value Shader::quick_exp(const Value &x) {
  return select(is_nan(x), x,
                wrap(this, spirv::GLExpOp::create(state->builder, unwrap(x)), x.dtype));
}

bool Shader::has_loops() const {
  return state->module->walk([](mlir::scf::ForOp) { return mlir::WalkResult::interrupt(); })
      .wasInterrupted();
}

std::string Shader::finish() {
  spirv::ReturnOp::create(state->builder);
  state->end_of_entry->erase();
  if (target.has(vulkan::ieee_feature)) features.emplace(vulkan::ieee_feature);
  llvm::DenseSet<mlir::Type> types;
  state->module->walk([&](mlir::Operation *op) { types.insert_range(op->getResultTypes()); });
  for (mlir::Type type : types) features.insert(feature_for(type));
  features.erase("");
  return message(threads, text());
}

} // namespace sartor::codegen::gpu
