// From scf, vector, arith and math to LLVM IR.
#include "backend/cpu/ir/state.h"

#include "backend/common/plan/launches.h"
#include "backend/cpu/llvm/machine_code.h"
#include "backend/cpu/llvm/object_code.h"
#include "support/message.h"

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>
#include <mlir/Conversion/ArithToLLVM/ArithToLLVM.h>
#include <mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h>
#include <mlir/Conversion/LLVMCommon/ConversionTarget.h>
#include <mlir/Conversion/LLVMCommon/TypeConverter.h>
#include <mlir/Conversion/MathToLLVM/MathToLLVM.h>
#include <mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h>
#include <mlir/Conversion/UBToLLVM/UBToLLVM.h>
#include <mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h>
#include <mlir/Dialect/ControlFlow/IR/ControlFlow.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Export.h>

namespace sartor::codegen::cpu {
namespace {

std::string compile_kernel(const Code &code, Target target) {
  // Otherwise LLVM might use an extension in a plan that does not require it.
  target.features = target.features.without(target.extensions().without(code.used_extensions));
  mlir::ModuleOp module = *code.state->module;
  mlir::MLIRContext *context = module.getContext();
  mlir::LLVMTypeConverter types(context);
  mlir::RewritePatternSet patterns(context);
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
  mlir::populateMathToLLVMConversionPatterns(types, patterns);
  mlir::populateVectorToLLVMConversionPatterns(types, patterns);
  mlir::ub::populateUBToLLVMConversionPatterns(types, patterns);
  mlir::LLVMConversionTarget legal(*context);
  legal.addLegalOp<mlir::ModuleOp>();
  // Debian's LLVM has no assertions, so a faulty generator would crash it without the verifier.
  if (failed(mlir::verify(module)) ||
      failed(mlir::applyFullConversion(module, legal, std::move(patterns))))
    fail("internal error: a kernel does not lower to LLVM");

  llvm::LLVMContext llvm_context;
  std::unique_ptr<llvm::Module> translated = mlir::translateModuleToLLVMIR(module, llvm_context);
  if (!translated) fail("internal error: a kernel does not translate to LLVM IR");
  return emit_object(*translated, target);
}

} // namespace

std::vector<std::string> compile_kernels(const std::vector<std::unique_ptr<Code>> &kernels,
                                         const Target &target) {
  if (kernels.empty()) return {};
  mlir::MLIRContext &context = *kernels[0]->state->builder.getContext();
  context.loadDialect<mlir::cf::ControlFlowDialect>();
  mlir::registerBuiltinDialectTranslation(context);
  mlir::registerLLVMDialectTranslation(context);
  // This makes the context thread-safe. MLIR's own pool starts no threads until it is given work.
  context.enableMultithreading();

  std::vector<std::string> objects(kernels.size());
  in_parallel(kernels.size(), [&](size_t i) { objects[i] = compile_kernel(*kernels[i], target); });
  return objects;
}

} // namespace sartor::codegen::cpu
