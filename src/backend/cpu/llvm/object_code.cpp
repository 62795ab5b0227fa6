#include "backend/cpu/llvm/object_code.h"

#include "support/message.h"

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/Module.h>

// LLVM's C interface does all that is needed here, and its headers compile in a tenth of the time.

namespace sartor::codegen::cpu {
namespace {

constexpr const char *passes =
    "function(early-cse,simplifycfg,loop-mssa(loop-rotate,licm),early-cse,adce)";

template <typename Opaque>
auto owned(Opaque *handle, void (*dispose)(Opaque *)) {
  return std::unique_ptr<Opaque, void (*)(Opaque *)>(handle, dispose);
}

void initialize_back_ends() {
  [[maybe_unused]] static const bool done = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    return true;
  }();
}

void set_attributes(llvm::Module &module, const Target &target) {
  std::string bits = std::to_string(target.vector_bytes * 8);
  for (llvm::Function &function : module) {
    function.addFnAttr(llvm::Attribute::NoUnwind);
    // Otherwise LLVM rewrites calls into ones that the runtime lacks, such as sincos.
    function.addFnAttr(llvm::Attribute::NoBuiltin);
    if (function.isDeclaration()) continue;
    // Without these, LLVM splits 512-bit vectors in two.
    function.addFnAttr("prefer-vector-width", bits);
    function.addFnAttr("min-legal-vector-width", bits);
  }
}

} // namespace

std::string emit_object(llvm::Module &module, const Target &target) {
  initialize_back_ends();
  const char *triple = target.is_arm() ? "aarch64-unknown-linux-gnu" : "x86_64-unknown-linux-gnu";
  LLVMTargetRef back_end = nullptr;
  char *reason = nullptr;
  if (LLVMGetTargetFromTriple(triple, &back_end, &reason))
    fail("LLVM lacks the back end for ", triple, ": ", owned(reason, LLVMDisposeMessage).get());
  std::vector<std::string> attributes = target.extensions().llvm_attributes();
  // Without fast-dpwssd, LLVM splits most vpdpwssd into a multiply and an add.
  attributes.emplace_back(target.is_arm() ? "+neon" : "+fast-dpwssd");
  std::string features = join(attributes, ",");
  auto machine =
      owned(LLVMCreateTargetMachine(back_end, triple, target.llvm_cpu.c_str(), features.c_str(),
                                    LLVMCodeGenLevelDefault, LLVMRelocPIC, LLVMCodeModelSmall),
            LLVMDisposeTargetMachine);
  LLVMModuleRef handle = llvm::wrap(&module);
  LLVMSetTarget(handle, triple);
  LLVMSetModuleDataLayout(
      handle, owned(LLVMCreateTargetDataLayout(machine.get()), LLVMDisposeTargetData).get());
  set_attributes(module, target);

  auto options = owned(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions);
  if (LLVMErrorRef error = LLVMRunPasses(handle, passes, machine.get(), options.get()))
    fail("internal error: ", owned(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage).get());
  LLVMMemoryBufferRef buffer = nullptr;
  if (LLVMTargetMachineEmitToMemoryBuffer(machine.get(), handle, LLVMObjectFile, &reason, &buffer))
    fail("internal error: ", owned(reason, LLVMDisposeMessage).get());
  auto object = owned(buffer, LLVMDisposeMemoryBuffer);
  return {LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

} // namespace sartor::codegen::cpu
