// Lowers arith, math and scf to the spirv dialect, and serialises the module as a SPIR-V binary.
#include "backend/gpu/shader.h"

#include "backend/common/ir/state.h"
#include "backend/gpu/ir/mlir.h"

#include <mlir/Conversion/ArithToSPIRV/ArithToSPIRV.h>
#include <mlir/Conversion/MathToSPIRV/MathToSPIRV.h>
#include <mlir/Conversion/SCFToSPIRV/SCFToSPIRV.h>
#include <mlir/Conversion/UBToSPIRV/UBToSPIRV.h>
#include <mlir/Dialect/SPIRV/Transforms/SPIRVConversion.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Target/SPIRV/Serialization.h>

namespace sartor::codegen::gpu {
namespace {

namespace scf = mlir::scf;
namespace spirv = mlir::spirv;
using spirv::Capability;

/// MLIR 22's lowering leaves the results of a zero-trip loop undefined, so wrap the loop in an
/// `if`. See also `keep_index_in_range`.
void guard_empty_loop(scf::ForOp loop) {
  if (loop.getStaticTripCount()) return;
  mlir::ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  mlir::Value runs = mlir::arith::CmpIOp::create(builder, mlir::arith::CmpIPredicate::slt,
                                                 loop.getLowerBound(), loop.getUpperBound());
  auto guard = scf::IfOp::create(builder, loop.getResultTypes(), runs, true, true);
  loop.replaceAllUsesWith(guard);
  loop->moveBefore(guard.thenBlock(), guard.thenBlock()->end());
  builder.setInsertionPointToEnd(guard.thenBlock());
  scf::YieldOp::create(builder, loop.getResults());
  builder.setInsertionPointToEnd(guard.elseBlock());
  scf::YieldOp::create(builder, loop.getInitArgs());
}

/// Clamps the induction variable. Lavapipe runs one extra iteration with no thread active, and in
/// it still loads from addresses that are uniform across threads.
void keep_index_in_range(scf::ForOp loop) {
  if (!loop.walk([](spirv::ConvertUToPtrOp) { return mlir::WalkResult::interrupt(); })
           .wasInterrupted())
    return;
  mlir::ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  mlir::Value one = mlir::arith::ConstantOp::create(builder, builder.getI32IntegerAttr(1));
  mlir::Value last = mlir::arith::SubIOp::create(builder, loop.getUpperBound(), one);
  builder.setInsertionPointToStart(loop.getBody());
  auto held = mlir::arith::MinSIOp::create(builder, loop.getInductionVar(), last);
  loop.getInductionVar().replaceAllUsesExcept(held, held);
}

spirv::VerCapExtAttr requirements_of(const Shader &code) {
  std::vector<Capability> capabilities{Capability::Shader, Capability::Int64,
                                       Capability::PhysicalStorageBufferAddresses};
  auto add = [&](bool is_used, std::initializer_list<Capability> more) {
    if (is_used) capabilities.insert(capabilities.end(), more);
  };
  auto uses = [&](std::string_view feature) {
    return code.features.contains(std::string(feature));
  };
  add(uses("int8"), {Capability::Int8, Capability::StorageBuffer8BitAccess});
  add(uses("int16"), {Capability::Int16, Capability::StorageBuffer16BitAccess});
  add(uses("float16"), {Capability::Float16});
  add(uses("float64"), {Capability::Float64});
  add(uses(vulkan::ieee_feature),
      {Capability::SignedZeroInfNanPreserve, Capability::RoundingModeRTE});
  add(uses(vulkan::subgroups_feature),
      {Capability::GroupNonUniform, Capability::GroupNonUniformArithmetic});
  add(code.uses_matrices(), {Capability::CooperativeMatrixKHR, Capability::VulkanMemoryModel});
  std::vector<spirv::Extension> extensions;
  if (code.uses_matrices()) extensions.push_back(spirv::Extension::SPV_KHR_cooperative_matrix);
  return spirv::VerCapExtAttr::get(spirv::Version::V_1_5, capabilities, extensions,
                                   code.state->builder.getContext());
}

void convert_to_spirv(spirv::ModuleOp module) {
  mlir::MLIRContext *context = module.getContext();
  mlir::SPIRVTypeConverter types(
      spirv::TargetEnvAttr::get(*module.getVceTriple(), spirv::getDefaultResourceLimits(context)));
  mlir::ScfToSPIRVContext loops;
  mlir::RewritePatternSet patterns(context);
  mlir::arith::populateArithToSPIRVPatterns(types, patterns);
  mlir::populateMathToSPIRVPatterns(types, patterns);
  mlir::populateSCFToSPIRVPatterns(types, loops, patterns);
  mlir::ub::populateUBToSPIRVConversionPatterns(types, patterns);
  mlir::ConversionTarget legal(*context);
  // The patterns can also produce OpenCL ops, which Vulkan does not allow.
  legal.addDynamicallyLegalDialect<spirv::SPIRVDialect>([](mlir::Operation *op) {
    return !op->getName().getStringRef().starts_with("spirv.CL.") &&
           !mlir::isa<spirv::UnorderedOp>(op);
  });
  if (failed(mlir::applyFullConversion(module, legal, std::move(patterns))))
    fail("internal error: a kernel does not lower to SPIR-V");
}

/// Cooperative matrices need the Vulkan memory model, in which accesses to shared memory are
/// private unless marked otherwise.
void use_vulkan_memory_model(spirv::ModuleOp module) {
  module.setMemoryModel(spirv::MemoryModel::Vulkan);
  constexpr auto shared = spirv::MemoryAccess::NonPrivatePointer;
  auto is_shared = [](mlir::Value address) {
    return mlir::cast<spirv::PointerType>(address.getType()).getStorageClass() ==
           spirv::StorageClass::Workgroup;
  };
  module.walk([&](mlir::Operation *op) {
    if (auto load = mlir::dyn_cast<spirv::LoadOp>(op); load && is_shared(load.getPtr()))
      load.setMemoryAccess(shared);
    if (auto store = mlir::dyn_cast<spirv::StoreOp>(op); store && is_shared(store.getPtr()))
      store.setMemoryAccess(shared);
    if (auto load = mlir::dyn_cast<spirv::KHRCooperativeMatrixLoadOp>(op))
      load.setMemoryOperand(shared);
    if (auto store = mlir::dyn_cast<spirv::KHRCooperativeMatrixStoreOp>(op))
      store.setMemoryOperand(shared);
    if (auto barrier = mlir::dyn_cast<spirv::ControlBarrierOp>(op))
      barrier.setMemorySemantics(barrier.getMemorySemantics() |
                                 spirv::MemorySemantics::MakeAvailable |
                                 spirv::MemorySemantics::MakeVisible);
  });
}

void add_entry_point(const Shader &code, spirv::ModuleOp module) {
  auto builder = mlir::ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  spirv::FuncOp function = *module.getOps<spirv::FuncOp>().begin();
  std::vector<mlir::Attribute> globals;
  for (auto global : module.getOps<spirv::GlobalVariableOp>())
    globals.push_back(mlir::SymbolRefAttr::get(global));
  spirv::EntryPointOp::create(builder, spirv::ExecutionModel::GLCompute, function, globals);
  spirv::ExecutionModeOp::create(builder, function, spirv::ExecutionMode::LocalSize,
                                 {code.threads, 1, 1});
  for (int32_t bits : {16, 32, 64})
    if (code.target.has(vulkan::ieee_feature) &&
        (bits == 32 || code.features.contains(message("float", bits))))
      for (auto mode :
           {spirv::ExecutionMode::SignedZeroInfNanPreserve, spirv::ExecutionMode::RoundingModeRTE})
        spirv::ExecutionModeOp::create(builder, function, mode, bits);
}

} // namespace

std::vector<uint32_t> Shader::to_spirv() {
  spirv::ModuleOp module = *state->module->getOps<spirv::ModuleOp>().begin();
  module.setVceTripleAttr(requirements_of(*this));
  module.walk(guard_empty_loop);
  module.walk(keep_index_in_range);
  convert_to_spirv(module);
  // Without NoContraction, a driver would simplify away the additions that the math functions use
  // for rounding, drop a conversion to float16 and back, and lose NaNs.
  module.walk([](mlir::Operation *op) {
    if (mlir::isa<spirv::FAddOp, spirv::FSubOp, spirv::FMulOp, spirv::FConvertOp>(op))
      op->setAttr("no_contraction", mlir::UnitAttr::get(op->getContext()));
  });
  if (uses_matrices()) use_vulkan_memory_model(module);
  add_entry_point(*this, module);
  llvm::SmallVector<uint32_t> words;
  if (failed(mlir::verify(module)) ||
      failed(spirv::serialize(module, words, {.emitSymbolName = false})))
    fail("internal error: a kernel is not valid SPIR-V");
  return {words.begin(), words.end()};
}

} // namespace sartor::codegen::gpu
