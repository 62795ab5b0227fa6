// Lowers the nodes of a graph from `prepare` to TOSA operators.
//
// The TOSA value of a tensor has the tensor's elements in row-major order, but may have any shape.
// Each rule asks for the shape that it needs, so a reshape is emitted only on demand, and no value
// exceeds the target's maximum rank.
#pragma once

#include "graph/rules.h"
#include "npu/lower/module_builder.h"
#include "npu/lower/ranges.h"
#include "sartor/targets.h"

namespace sartor::tosa {

/// Thrown for a node that TOSA cannot express.
struct Inexpressible {
  /// What TOSA needs, worded to follow "expected ".
  std::string rule;
  /// What was found, for the message. Defaults to the node's op.
  std::string actual = {};
  std::string advice = {};
};

constexpr std::string_view narrowing_advice = "clip them, compute in int32, or bound the integer "
                                              "inputs with --integer-bound or `integer_bound`";

/// The analyses that all emitters of one graph share.
struct GraphFacts {
  /// `has_narrow_ports` is true for an export, whose int64 inputs and outputs ("ports") become
  /// int32. A partition keeps the model's port types.
  GraphFacts(const Target &target, bool has_narrow_ports)
      : assumed_ranges(constants, target.integer_bound, has_narrow_ports) {}

  Constants constants;
  /// `ranges` follow from the model alone. `assumed_ranges` also rely on the port types and the
  /// user's integer bound, and decide whether 32 bits are enough.
  IntegerRanges ranges{constants}, assumed_ranges;
};

/// The TOSA type that holds elements of `dtype`. int64, uint32 and uint64 are held by value in
/// int32; uint8 and uint16 are held bit for bit in the signed types.
DType held_type(DType dtype);
/// The shape in which `x` crosses a module or body boundary: its own, or a reshape of it if its
/// rank exceeds the target's limit.
Ints carrier_shape(const Tensor &x, const Target &target);

class Emitter : public ModuleBuilder {
public:
  /// Both arguments must outlive the emitter.
  Emitter(const Target &target, GraphFacts &facts) : ModuleBuilder(target), facts(facts) {}

  /// Lowers one node. If TOSA cannot express the node, records that in `failures` and continues
  /// with placeholder results.
  void emit(const Node &node);
  /// Gives `x` a value without a producer, as for an input.
  ValueId declare(const Tensor &x, const Ints &shape);

  /// The value of `x`, in whatever shape it has. A tensor that has none yet becomes a constant if
  /// it is one, and otherwise is declared. Throws `Inexpressible` for a list, complex numbers or a
  /// shape that is not static.
  ValueId of(const Tensor &x);
  ValueId of(const Tensor &x, const Ints &shape) { return reshaped(of(x), shape); }
  ValueId whole(const Tensor &x) { return of(x, sizes_of(x)); }
  ValueId carried(const Tensor &x) { return of(x, carrier_shape(x, target)); }
  /// The operands of an elementwise op, reshaped to equal ranks so that TOSA broadcasts them.
  ValueIds broadcast_operands(const Node &node);
  /// `widened` casts an integer value that stands for `dtype` (see `held_type`) to int32, and
  /// leaves other types alone. `narrowed` casts back.
  ValueId widened(ValueId x, DType dtype);
  ValueId narrowed(ValueId x, DType dtype) { return cast(x, held_type(dtype)); }

  /// Lowers `node` as an expansion: emits the graph ops that `build` creates from its operands.
  ValueIds expanded(const Node &node, const std::function<std::vector<Tensor>()> &build);
  ValueId expanded_one(const Node &node, const std::function<Tensor()> &build);
  /// Emits the node's decomposition, and returns its first result.
  ValueId decomposed(const Node &node);

  GraphFacts &facts;
  std::vector<Violation> failures;
  /// The advice for a failure that has none of its own.
  std::string default_advice;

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
EmitRules contraction_emitters();
EmitRules reducing_emitters();
EmitRules window_emitters();

} // namespace sartor::tosa
