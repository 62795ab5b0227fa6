// From scf, vector, arith and math to LLVM IR.
#include "backend/cpu/ir/state.h"

#include "backend/cpu/llvm/lowering.h"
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

mlir::RewritePatternSet llvm_patterns(mlir::LLVMTypeConverter &types) {
  mlir::RewritePatternSet patterns(&types.getContext());
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
  mlir::populateMathToLLVMConversionPatterns(types, patterns);
  mlir::populateVectorToLLVMConversionPatterns(types, patterns);
  mlir::ub::populateUBToLLVMConversionPatterns(types, patterns);
  return patterns;
}

} // namespace

void prepare_for_lowering(const CodeContext &shared) {
  mlir::MLIRContext &context = shared.state->context;
  context.loadDialect<mlir::LLVM::LLVMDialect, mlir::cf::ControlFlowDialect>();
  mlir::registerBuiltinDialectTranslation(context);
  mlir::registerLLVMDialectTranslation(context);
  shared.share_among_threads();
}

struct KernelLowering::State {
  explicit State(mlir::MLIRContext &context)
      : types(&context), patterns(llvm_patterns(types)), legal(context) {
    legal.addLegalOp<mlir::ModuleOp>();
  }

  mlir::LLVMTypeConverter types;
  mlir::FrozenRewritePatternSet patterns;
  mlir::LLVMConversionTarget legal;
  ObjectEmitter emitter;
};

KernelLowering::KernelLowering(const CodeContext &context)
    : state_(std::make_unique<State>(context.state->context)) {}

KernelLowering::~KernelLowering() = default;

std::string KernelLowering::compile(const Code &code) {
  mlir::ModuleOp module = *code.state->module;
  // Debian's LLVM has no assertions, so a faulty generator would crash it without the verifier.
  if (failed(mlir::verify(module)) ||
      failed(mlir::applyFullConversion(module, state_->legal, state_->patterns)))
    fail("internal error: a kernel does not lower to LLVM");

  llvm::LLVMContext llvm_context;
  llvm_context.setDiscardValueNames(true);
  bool skips_verifier = !std::getenv("SARTOR_VERIFY");
  std::unique_ptr<llvm::Module> translated =
      mlir::translateModuleToLLVMIR(module, llvm_context, "LLVMDialectModule", skips_verifier);
  if (!translated) fail("internal error: a kernel does not translate to LLVM IR");
  // Otherwise LLVM might use an extension in a plan that does not require it.
  Target target = code.target;
  target.features = target.features.without(target.extensions().without(code.used_extensions));
  return state_->emitter.emit(*translated, target);
}

} // namespace sartor::codegen::cpu
