#include "backend/cpu/llvm/object_code.h"

#include "backend/cpu/llvm/loop_addresses.h"
#include "support/message.h"

#include <llvm-c/Core.h>
#include <llvm-c/Error.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Pass.h>
#include <llvm/Target/TargetMachine.h>

// LLVM's C interface is used where it suffices, since its headers compile in a tenth of the time.

namespace sartor::codegen::cpu {
namespace {

constexpr const char *hoisting_passes = "function(early-cse,simplifycfg,loop-mssa(licm))";
constexpr const char *clean_up_passes = "function(early-cse,adce)";

template <typename Opaque>
auto owned(Opaque *handle, void (*dispose)(Opaque *)) {
  return std::unique_ptr<Opaque, void (*)(Opaque *)>(handle, dispose);
}

/// Leaves the other architecture alone, so that its code is never paged in.
void initialize_back_end(const Target &target) {
  // LLVM's registry of targets has no lock of its own.
  [[maybe_unused]] static const bool are_registered = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeAArch64TargetInfo();
    return true;
  }();
  if (target.is_arm()) {
    [[maybe_unused]] static const bool done = [] {
      LLVMInitializeAArch64Target();
      LLVMInitializeAArch64TargetMC();
      LLVMInitializeAArch64AsmPrinter();
      return true;
    }();
  } else {
    [[maybe_unused]] static const bool done = [] {
      LLVMInitializeX86Target();
      LLVMInitializeX86TargetMC();
      LLVMInitializeX86AsmPrinter();
      return true;
    }();
  }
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

const char *triple_of(const Target &target) {
  return target.is_arm() ? "aarch64-unknown-linux-gnu" : "x86_64-unknown-linux-gnu";
}

std::string llvm_features(const Target &target) {
  std::vector<std::string> attributes = target.extensions().llvm_attributes();
  // Without fast-dpwssd, LLVM splits most vpdpwssd into a multiply and an add.
  attributes.emplace_back(target.is_arm() ? "+neon" : "+fast-dpwssd");
  // Every CPU with AVX2 takes PREFETCHW, if only as a no-op.
  if (!target.is_arm()) attributes.emplace_back("+prfchw");
  return join(attributes, ",");
}

std::shared_ptr<LLVMOpaqueTargetMachine> make_target_machine(const Target &target) {
  initialize_back_end(target);
  const char *triple = triple_of(target);
  LLVMTargetRef back_end = nullptr;
  char *reason = nullptr;
  if (LLVMGetTargetFromTriple(triple, &back_end, &reason))
    fail("LLVM lacks the back end for ", triple, ": ", owned(reason, LLVMDisposeMessage).get());
  return owned(LLVMCreateTargetMachine(back_end, triple, target.llvm_cpu.c_str(),
                                       llvm_features(target).c_str(), LLVMCodeGenLevelDefault,
                                       LLVMRelocPIC, LLVMCodeModelSmall),
               LLVMDisposeTargetMachine);
}

void run_ir_passes(LLVMModuleRef module, const char *passes, LLVMTargetMachineRef machine) {
  auto options = owned(LLVMCreatePassBuilderOptions(), LLVMDisposePassBuilderOptions);
  if (LLVMErrorRef error = LLVMRunPasses(module, passes, machine, options.get()))
    fail("internal error: ", owned(LLVMGetErrorMessage(error), LLVMDisposeErrorMessage).get());
}

/// LLVM's code generator, without some of its passes on x86. LLVM's own switches for that are
/// global, and would affect every other user of LLVM in the process.
class TrimmedPassManager : public llvm::legacy::PassManager {
public:
  explicit TrimmedPassManager(const Target &target) : is_arm_(target.is_arm()) {}

  void add(llvm::Pass *given) override {
    std::unique_ptr<llvm::Pass> pass(given);
    if (is_arm_ || !llvm::is_contained(dropped_passes, pass->getPassName()))
      PassManager::add(pass.release());
  }

private:
  static constexpr auto dropped_passes = std::to_array<llvm::StringRef>({
      // `reduce_loop_addresses` takes their place.
      "Canonicalize Freeze Instructions in Loops",
      "Loop Strength Reduction",
      // These find nothing to do in a kernel, but walk it or ask for costly analyses.
      "Merge contiguous icmps into a memcmp",
      "Expand memcmp() to load/stores",
      "Replace intrinsics with calls to vector library",
      "Partially inline calls to library functions",
      "Exception handling preparation",
      "ObjC ARC contraction",
      "Safe Stack instrumentation pass",
      "Local Dynamic TLS Access Clean-up",
      "Merge disjoint stack slots",
      "Early If-Conversion",
      "X86 Avoid Store Forwarding Blocks",
      "X86 Load Value Injection (LVI) Load Hardening",
      "PostRA Machine Sink",
      "Shrink Wrapping analysis",
      "Live DEBUG_VALUE analysis",
      "Stack Frame Layout Analysis",
  });

  bool is_arm_;
};

} // namespace

/// Kept between kernels, since setting up the passes takes as long as a small kernel does.
struct ObjectEmitter::CodeGenerator {
  explicit CodeGenerator(const Target &target)
      : machine(make_target_machine(target)), passes(target) {
    if (reinterpret_cast<llvm::TargetMachine *>(machine.get())
            ->addPassesToEmitFile(passes, stream, nullptr, llvm::CodeGenFileType::ObjectFile))
      fail("internal error: LLVM cannot emit objects for ", triple_of(target));
  }

  std::string run(llvm::Module &module) {
    object.clear();
    passes.run(module);
    return std::string(object);
  }

  std::shared_ptr<LLVMOpaqueTargetMachine> machine;
  llvm::SmallString<0> object;
  llvm::raw_svector_ostream stream{object};
  TrimmedPassManager passes;
};

std::string ObjectEmitter::emit(llvm::Module &module, const Target &target) {
  auto &generator = generators_[message(target.llvm_cpu, " ", llvm_features(target))];
  if (!generator) generator = std::make_shared<CodeGenerator>(target);
  const auto &machine = generator->machine;
  LLVMModuleRef handle = llvm::wrap(&module);
  LLVMSetTarget(handle, triple_of(target));
  LLVMSetModuleDataLayout(
      handle, owned(LLVMCreateTargetDataLayout(machine.get()), LLVMDisposeTargetData).get());
  set_attributes(module, target);

  run_ir_passes(handle, hoisting_passes, machine.get());
  if (!target.is_arm()) {
    for (llvm::Function &function : module)
      if (!function.isDeclaration()) reduce_loop_addresses(function);
  }
  if (std::getenv("SARTOR_VERIFY")) run_ir_passes(handle, "verify", machine.get());
  run_ir_passes(handle, clean_up_passes, machine.get());
  return generator->run(module);
}

} // namespace sartor::codegen::cpu
