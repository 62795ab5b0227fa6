#include "backend/cpu/ir/state.h"

#include "backend/cpu/ir/translation.h"
#include "backend/cpu/llvm/lowering.h"
#include "backend/cpu/llvm/object_code.h"
#include "support/message.h"

#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>
#include <mlir/IR/Verifier.h>

namespace sartor::codegen::cpu {

void prepare_for_lowering(const CodeContext &shared) {
  register_kernel_translation(shared.state->context);
  shared.share_among_threads();
}

struct KernelLowering::State {
  llvm::LLVMContext context;
  ObjectEmitter emitter;
};

KernelLowering::KernelLowering() : state_(std::make_unique<State>()) {
  state_->context.setDiscardValueNames(true);
}

KernelLowering::~KernelLowering() = default;

std::string KernelLowering::compile(const Code &code) {
  mlir::ModuleOp module = *code.state->module;
  if (std::getenv("SARTOR_VERIFY") && failed(mlir::verify(module)))
    fail("internal error: a kernel's MLIR is invalid");
  // Otherwise LLVM might use an extension in a plan that does not require it.
  Target target = code.target;
  target.features = target.features.without(target.extensions().without(code.used_extensions));
  return state_->emitter.emit(*translate_kernel(module, state_->context), target);
}

} // namespace sartor::codegen::cpu
