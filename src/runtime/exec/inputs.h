// A run's input values, and their validation against the ports: a function's named, typed inputs.
// Checking an `InputValue` that fits takes memory only from the run's `PoolAllocator`.
#pragma once

#include "runtime/memory/pool_allocator.h"
#include "support/dtype/array_view.h"
#include "support/shape/polynomial.h"

namespace sartor {

/// The value that a run has for one port. It points into the caller's memory.
struct InputValue {
  /// `left_out`: the caller gave no value. `nothing`: the caller gave an empty optional.
  enum class Kind : uint8_t { left_out, nothing, tensor, list };

  Kind kind = Kind::left_out;
  /// The items of a list, or the single array of a tensor.
  std::span<const ArrayView> arrays = {};
  /// The device address of a variable on a GPU, whose view has no data.
  std::byte *on_device = nullptr;

  bool is_given() const { return kind != Kind::left_out; }
  bool is_present() const { return kind == Kind::tensor || kind == Kind::list; }
  /// A `PortValue` that refers to the same memory, without copying.
  PortValue borrowed() const;
};

struct NamedInput {
  std::string_view name;
  InputValue value;
};

/// Presents `NamedValues` as run inputs. The values must outlive this object.
class InputViews {
public:
  explicit InputViews(const NamedValues &values);
  InputViews(const InputViews &) = delete;
  InputViews &operator=(const InputViews &) = delete;

  RunVector<NamedInput> inputs;

private:
  RunVector<ArrayView> arrays_;
};

/// The values of symbolic sizes. Their names point into the ports' types.
using Symbols = RunVector<SymbolValue>;

/// Checks `value` against `port`, and adds the symbols that the port's shape names. Throws on a
/// mismatch, which includes a symbol that already has another value.
void bind_input(const Port &port, const InputValue &value, Symbols &symbols);
/// `bind_input` for all ports, with one value each. An optional input that is left out is empty.
Symbols bind_inputs(const std::vector<Port> &ports, std::span<const InputValue> values);
/// The same check for a `PortValue`. If the port is unranked, it also binds a symbol for each axis.
void bind_input(const Port &port, const PortValue &value, Bindings &bindings);

/// Whether `bind_input` would accept `value`. It adds to `symbols` too, even if it returns false.
bool fits(const Port &port, const InputValue &value, Symbols &symbols);
/// Loosens `ports` to accept these values as ONNX Runtime would: axes that share a symbol but
/// differ in size get separate symbols, and a scalar port takes any rank. Other mismatches remain.
std::vector<Port> relaxed_ports(std::vector<Port> ports, std::span<const InputValue> values);
/// The loosest form of `port`: it accepts every value that `relaxed_ports` can make `port` accept.
Port max_relaxed(Port port);

/// An engine takes every variable as an input, and returns the assigned ones as outputs. Their
/// ports have the name that this function gives, which packages store.
std::string variable_port_name(std::string_view variable);
/// The inverse of `variable_port_name`; empty for the port of an ordinary input or output.
std::optional<std::string> variable_of_port(std::string_view port);

/// Returns `sizes`. Throws on a symbol that no port has, or a negative size.
Bindings checked_sizes(const Bindings &sizes, const std::vector<Port> &ports);
/// Throws if no port has that name.
const Port &find_input(const std::vector<Port> &ports, std::string_view name);
/// Null if no value has that name.
const PortValue *find_value(const NamedValues &values, std::string_view name);

} // namespace sartor
