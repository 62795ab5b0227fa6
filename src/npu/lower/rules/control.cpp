// Branches, loops and the regions of a partitioned graph.
#include "npu/lower/emitter.h"
#include "npu/tosa/check.h"
#include "npu/tosa/file.h"

namespace sartor::tosa {
namespace {

ValueIds carried(Emitter &e, const std::vector<Tensor> &tensors) {
  ValueIds values;
  for (const Tensor &x : tensors) values.push_back(e.carried(x));
  return values;
}

ValueIds declared(Emitter &e, const std::vector<Tensor> &tensors) {
  ValueIds values;
  for (const Tensor &x : tensors) values.push_back(e.declare(x, carrier_shape(x, e.target)));
  return values;
}

Body emitted_body(Emitter &e, const Block &block) {
  return e.body(declared(e, block.arguments()), [&] {
    for (const Node &node : block.nodes()) e.emit(node);
    for (const Tensor &x : block.results())
      if (held_type(x.dtype()) == DType::int32 && !e.facts.assumed_ranges.fits_int32(x))
        throw Inexpressible{"results that are known to fit int32", x.type().str(),
                            std::string(narrowing_advice)};
    return carried(e, block.results());
  });
}

template <Code code>
Emitted with_bodies(Emitter &e, const Node &node) {
  if (node.is<ops::WhileLoop>()) e.facts.assumed_ranges.bound_counter(node);
  Operator op{code, carried(e, node.operands()), {}};
  for (const Block &region : node.regions()) op.bodies.push_back(emitted_body(e, region));
  op.outputs = declared(e, node.results());
  e.add(op);
  return op.outputs;
}

/// Copies the operators of a region.
class Splicer {
public:
  Splicer(Emitter &e, const Module &from) : e_(e), from_(from) {}

  ValueIds add_operators(const Body &body, const ValueIds &inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) moved_[body.inputs[i]] = inputs[i];
    for (Operator op : body.operators) {
      op.source_loc = e_.source_loc;
      op.inputs = moved(op.inputs);
      op.outputs = moved(op.outputs);
      for (Body &inner : op.bodies) {
        ValueIds arguments = moved(inner.inputs);
        inner = e_.body(arguments, [&] { return add_operators(inner, arguments); });
      }
      e_.add(std::move(op));
    }
    return moved(body.outputs);
  }

private:
  ValueIds moved(ValueIds ids) {
    for (ValueId &id : ids)
      id = moved_.contains(id) ? moved_[id] : moved_[id] = e_.module.add(from_[id]);
    return ids;
  }

  Emitter &e_;
  const Module &from_;
  std::map<ValueId, ValueId> moved_;
};

Emitted spliced(Emitter &e, const Node &node) {
  auto op = ops::CallRegion::read(node.args());
  Module region = read_file(shared_bytes(e.facts.constants.of(op.module).value()));
  expect_valid(region);
  if (region.types_of(region.main.inputs) != types_of(op.inputs) ||
      region.types_of(region.main.outputs) != types_of(node.results()) || !region.variables.empty())
    fail("expected a region from ", types_of(op.inputs), " to ", types_of(node.results()),
         " without variables, got another");
  ValueIds inputs;
  for (const Tensor &x : op.inputs) inputs.push_back(e.whole(x));
  return Splicer(e, region).add_operators(region.main, inputs);
}

} // namespace

EmitRules control_emitters() {
  return {{&ops::CallRegion::def, spliced},
          {&ops::Cond::def, with_bodies<Code::cond_if>},
          {&ops::WhileLoop::def, with_bodies<Code::while_loop>}};
}

} // namespace sartor::tosa
