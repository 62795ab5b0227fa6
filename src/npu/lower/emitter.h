// Turns the nodes of a prepared graph into operators.
//
// A tensor's value has its elements in row-major order, under whichever shape was at hand. Each
// rule asks for the shape that it needs, so reshapes appear only there, and high ranks never do.
#pragma once

#include "graph/rules.h"
#include "npu/lower/module_builder.h"
#include "npu/lower/ranges.h"
#include "sartor/targets.h"

namespace sartor::tosa {

/// Thrown for a node that has no form in TOSA.
struct Inexpressible {
  std::string rule;
  /// By default, the node's op.
  std::string actual = {};
  std::string advice = {};
};

constexpr std::string_view narrowing_advice = "clip them, compute in int32, or bound the integer "
                                              "inputs with --integer-bound or `integer_bound`";

/// What all the emitters for one graph share.
struct GraphFacts {
  /// An export has int32 ports in place of int64 ones. A partition keeps the model's.
  GraphFacts(const Target &target, bool has_narrow_ports)
      : assumed_ranges(constants, target.integer_bound, has_narrow_ports) {}

  Constants constants;
  /// What the model alone proves, and what holds with the ports' types and the user's bound. The
  /// second decides whether 32 bits are enough.
  IntegerRanges ranges{constants}, assumed_ranges;
};

/// The type that holds the elements in TOSA. Wide integers keep their values in int32, and uint8
/// and uint16 keep their bits.
DType held_type(DType dtype);
/// The shape under which a tensor crosses a boundary: its own, or one of a rank that fits.
Ints carrier_shape(const Tensor &x, const Target &target);

class Emitter : public ModuleBuilder {
public:
  Emitter(const Target &target, GraphFacts &facts) : ModuleBuilder(target), facts(facts) {}

  /// Notes a node that has no form among `failures`, and goes on as if it had.
  void emit(const Node &node);
  /// Gives `x` a value that no operator gives, as an input has.
  ValueId declare(const Tensor &x, const Ints &shape);

  ValueId of(const Tensor &x);
  ValueId of(const Tensor &x, const Ints &shape) { return reshaped(of(x), shape); }
  ValueId whole(const Tensor &x) { return of(x, sizes_of(x)); }
  ValueId carried(const Tensor &x) { return of(x, carrier_shape(x, target)); }
  /// The operands of an elementwise op, in shapes of one rank that broadcast.
  ValueIds broadcast_operands(const Node &node);
  /// A value of `dtype`, as int32 if that is an integer type, and back.
  ValueId widened(ValueId x, DType dtype);
  ValueId narrowed(ValueId x, DType dtype) { return cast(x, held_type(dtype)); }

  /// Emits the ops that `build` makes of the node's operands, in the node's place.
  ValueIds expanded(const Node &node, const std::function<std::vector<Tensor>()> &build);
  ValueId expanded_one(const Node &node, const std::function<Tensor()> &build);
  ValueId decomposed(const Node &node);

  GraphFacts &facts;
  std::vector<Violation> failures;

private:
  void emit_or_throw(const Node &node);
  void expect_narrow_values(const Node &node);

  std::unordered_map<const void *, ValueId> values_;
};

struct Emitted : ValueIds {
  Emitted(ValueId value) : ValueIds{value} {}
  Emitted(ValueIds values) : ValueIds(std::move(values)) {}
};
using EmitRules = std::map<const OpDef *, std::function<Emitted(Emitter &, const Node &)>>;

// One table for each file.
EmitRules arithmetic_emitters();
EmitRules cast_emitters();
EmitRules control_emitters();
EmitRules moving_emitters();
EmitRules product_emitters();
EmitRules reducing_emitters();
EmitRules window_emitters();

} // namespace sartor::tosa
