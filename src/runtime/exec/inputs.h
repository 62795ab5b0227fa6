// A run's inputs, and their check against the ports. Only an error allocates.
#pragma once

#include "runtime/memory/pool_allocator.h"
#include "support/dtype/array_view.h"
#include "support/shape/polynomial.h"

namespace sartor {

/// What a run has for one port, in the caller's memory.
struct InputValue {
  enum class Kind : uint8_t { left_out, nothing, tensor, list };

  Kind kind = Kind::left_out;
  /// One for a tensor.
  std::span<const ArrayView> arrays = {};
  /// The address of a variable that is on a GPU, whose view has no bytes.
  std::byte *on_device = nullptr;

  bool is_given() const { return kind != Kind::left_out; }
  bool is_present() const { return kind == Kind::tensor || kind == Kind::list; }
  /// Over the same elements.
  PortValue borrowed() const;
};

struct NamedInput {
  std::string_view name;
  InputValue value;
};

/// Views of values, which must outlive it.
class InputViews {
public:
  explicit InputViews(const NamedValues &values);
  InputViews(const InputViews &) = delete;
  InputViews &operator=(const InputViews &) = delete;

  RunVector<NamedInput> inputs;

private:
  RunVector<ArrayView> arrays_;
};

using Symbols = RunVector<SymbolValue>;

/// Checks `value` against `port`, and adds the symbols that the port's shape names.
void bind_input(const Port &port, const InputValue &value, Symbols &symbols);
/// With one value for each port. An optional that is left out holds nothing.
Symbols bind_inputs(const std::vector<Port> &ports, std::span<const InputValue> values);
/// The same check. It also binds a symbol for each axis of a tensor whose port has no rank.
void bind_input(const Port &port, const PortValue &value, Bindings &bindings);

/// Whether `bind_input` would accept `value`.
bool fits(const Port &port, const InputValue &value, Symbols &symbols);
/// `ports` as ONNX Runtime reads them for these values: axes that share a symbol but differ get
/// symbols of their own, and a scalar takes any rank. What else does not fit stays as it is.
std::vector<Port> relaxed_ports(std::vector<Port> ports, std::span<const InputValue> values);
/// A port that takes every value for which `relaxed_ports` would change `port`.
Port max_relaxed(Port port);

/// An engine takes every variable as an input, and gives those that it assigns as outputs, under
/// their names with this in front.
constexpr std::string_view variable_prefix = "variable:";

/// Refuses a symbol that no port has, and a negative size.
Bindings checked_sizes(const Bindings &sizes, const std::vector<Port> &ports);
/// Refuses a name that no port has.
const Port &find_input(const std::vector<Port> &ports, std::string_view name);
/// Null where there is no such value.
const PortValue *find_value(const NamedValues &values, std::string_view name);

} // namespace sartor
