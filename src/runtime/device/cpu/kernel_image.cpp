#include "runtime/device/cpu/kernel_image.h"

#include "support/message.h"
#include "support/platform/memory.h"

#include <cerrno>
#include <cmath>
#include <cstring>
#include <sys/mman.h>
#include <system_error>

namespace sartor {
namespace {

template <typename Function>
OutsideCall entry(std::string_view name, Function *function) {
  return {name, reinterpret_cast<void (*)()>(function)};
}

} // namespace

std::span<const OutsideCall> outside_calls() {
  using Unary = double(double);
  using Binary = double(double, double);
  static const OutsideCall calls[] = {
      entry("memset", ::memset),  entry("memcpy", ::memcpy),     entry("memmove", ::memmove),
      entry<Unary>("exp", ::exp), entry<Unary>("log", ::log),    entry<Unary>("tanh", ::tanh),
      entry<Unary>("erf", ::erf), entry<Binary>("pow", ::pow),   entry("logf", ::logf),
      entry("powf", ::powf),      entry<Unary>("sin", ::sin),    entry("sinf", ::sinf),
      entry<Unary>("cos", ::cos), entry("cosf", ::cosf),         entry<Binary>("atan2", ::atan2),
      entry("atan2f", ::atan2f),  entry<Binary>("fmod", ::fmod), entry("fmodf", ::fmodf),
  };
  return calls;
}

KernelImage::KernelImage(std::string_view image) {
  if (std::ssize(image) < call_table_bytes)
    fail("a kernel image has at least ", call_table_bytes, " bytes, got ", image.size());
  code_ = allocate_pages(std::ssize(image));
  std::memcpy(code_.get(), image.data(), image.size());
  auto *slot = reinterpret_cast<void (**)()>(code_.get());
  for (const OutsideCall &call : outside_calls()) *slot++ = call.address;
  if (mprotect(code_.get(), image.size(), PROT_READ | PROT_EXEC) != 0)
    fail("cannot make the kernels executable: ", std::generic_category().message(errno));
  auto *start = reinterpret_cast<char *>(code_.get());
  __builtin___clear_cache(start, start + image.size());
}

} // namespace sartor
