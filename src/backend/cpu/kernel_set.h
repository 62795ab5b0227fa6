// The distinct kernels of one plan, and the machine code that they share.
#pragma once

#include "backend/cpu/ir/signature.h"
#include "backend/cpu/llvm/kernel_compiler.h"
#include "backend/cpu/llvm/machine_code.h"

namespace sartor::codegen::cpu {

/// Equal kernels get one number. Kernels that differ only in sizes form a family, which is compiled
/// as one function; each member's entry point passes its own sizes to that.
class KernelSet {
public:
  /// Must be constructed before any `Code` of `context`, which must outlive it. `listing`, unless
  /// null, gets the IR of each function that `finish` links.
  KernelSet(const CodeContext &context, std::string *listing)
      : compiler_(context), listing_(listing) {}

  /// Takes a finished kernel, and returns its number.
  int add(std::unique_ptr<Code> kernel);
  bool empty() const { return entries_.empty(); }
  /// Call it once. The offsets in the result are by kernel number.
  LinkedImage finish(const Target &target);

private:
  struct Family {
    /// The first member is compiled at once, since it is often the only one.
    size_t job;
    int64_t ops;
    std::string text = {};
    /// The second member, from which the shared function is made.
    std::unique_ptr<Code> pattern = nullptr;
    /// Each member's `KernelSignature::sizes` and kernel number.
    std::vector<Ints> sizes = {};
    std::vector<int> numbers = {};
  };

  void submit(Family &family, std::unique_ptr<Code> function);

  KernelCompiler compiler_;
  std::string *listing_;
  std::vector<Family> families_;
  std::map<Hash128, size_t> family_numbers_;
  std::vector<KernelEntry> entries_;
};

} // namespace sartor::codegen::cpu
