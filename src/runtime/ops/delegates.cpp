// Hands the regions of a partitioned graph to the functions that the user registered.
#include "runtime/ops/runtime_op.h"
#include "sartor/delegate.h"
#include "support/message.h"
#include "support/platform/fork_safety.h"

namespace sartor {
namespace {

using Registry = std::map<std::string, std::shared_ptr<const Delegate>, std::less<>>;

/// Never destroyed: a delegate may belong to a language interpreter that has shut down by then.
Registry &registry() {
  static auto *delegates = new Registry;
  return *delegates;
}

std::shared_ptr<const Delegate> find_delegate(std::string_view name) {
  std::scoped_lock lock(brief_mutex(&registry()));
  auto entry = registry().find(name);
  return entry == registry().end() ? nullptr : entry->second;
}

std::string_view text_in(const ArrayView &bytes) {
  return {reinterpret_cast<const char *>(bytes.bytes()), static_cast<size_t>(bytes.byte_size())};
}

void run_delegate(RuntimeOpCall &call) {
  constexpr size_t first_input = 3;
  std::string_view name = text_in(call.operands[0]);
  std::shared_ptr<const Delegate> delegate = find_delegate(name);
  if (!delegate)
    fail("expected a delegate named ", quote(name), ", got none; see `register_delegate`");
  RegionCall region{
      text_in(call.operands[1]), std::as_bytes(std::span(text_in(call.operands[2]))), {}};
  for (size_t i = first_input; i < call.operands.size(); ++i)
    region.inputs.push_back(call.operands[i].borrowed());
  std::vector<Array> outputs = (*delegate)(region);
  if (outputs.size() != call.results.size())
    fail("expected ", call.results.size(), " outputs from the delegate ", quote(name), ", got ",
         outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ArrayView &result = call.results[i];
    if (type_of(outputs[i]) != result.type())
      fail("expected ", result.type(), " as output ", i, " of the delegate ", quote(name), ", got ",
           type_of(outputs[i]));
    std::copy_n(outputs[i].bytes(), result.byte_size(), result.bytes());
  }
}

} // namespace

void register_delegate(const std::string &name, Delegate delegate) {
  if (name.empty()) fail("a delegate needs a name, got an empty one");
  // The replaced delegate is destroyed only after the lock is released.
  auto held = delegate ? std::make_shared<const Delegate>(std::move(delegate)) : nullptr;
  std::scoped_lock lock(brief_mutex(&registry()));
  registry()[name].swap(held);
}

std::vector<RuntimeOp> delegate_runtime_ops() { return {{"run_delegate", run_delegate}}; }

} // namespace sartor
