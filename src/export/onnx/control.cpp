// Branches, loops, lists and optionals, and the ops that bind or check sizes.
#include "export/onnx/rules.h"

namespace sartor::onnx_out {
namespace {

using namespace ops;
using Tensors = std::vector<Tensor>;
using Types = std::vector<TensorType>;

const TensorType flag_type{DType::boolean, {}};

std::vector<DType> dtypes_of(const Types &types) {
  std::vector<DType> dtypes;
  for (const TensorType &type : types) dtypes.push_back(type.dtype);
  return dtypes;
}

/// ONNX infers nothing from the shapes in a list's type, but may reject them as conflicting.
Types without_list_shapes(Types types) {
  for (TensorType &type : types)
    if (!type.is_tensor()) type = {type.dtype, {}, type.container, RankKind::unknown};
  return types;
}

/// Wraps each value that is not optional where `types` says that it must be.
Values conformed(Emitter &e, const Tensors &tensors, const Types &types) {
  Values values = e(tensors);
  for (size_t i = 0; i < values.size(); ++i)
    if (types[i].is_optional() && !tensors[i].type().is_optional())
      values[i] = e.op("Optional", {values[i]});
  return values;
}

Value as_flag(Emitter &e, const Tensor &tensor) {
  return tensor.rank() == 0 ? e(tensor) : e.reshape(e(tensor), {});
}

Values choose(Emitter &e, const Value &flag, const Types &types,
              const std::function<Values()> &when_true, const std::function<Values()> &when_false) {
  auto branch = [&](const std::function<Values()> &fill) {
    return e.subgraph({}, types, [&](const Values &) { return fill(); });
  };
  return e.op(dtypes_of(types), "If", {flag},
              {{"then_branch", branch(when_true)}, {"else_branch", branch(when_false)}});
}

Values branched(Emitter &e, const Cond &op, const Node &node) {
  Types types = without_list_shapes(types_of(node.results()));
  auto branch = [&](const Block &block) {
    emit_block(e, block);
    return conformed(e, block.results(), types);
  };
  return choose(
      e, as_flag(e, op.predicate), types, [&] { return branch(op.when_true); },
      [&] { return branch(op.when_false); });
}

/// ONNX's Loop takes its first condition as an input, and each later one from its body.
Values looped(Emitter &e, const WhileLoop &op, const Node &node) {
  Types types = without_list_shapes(types_of(node.results()));
  auto test = [&](const Values &carried) {
    e.define(op.condition.arguments(), carried, op.symbols);
    emit_block(e, op.condition);
    return joined(Values{as_flag(e, op.condition.results()[0])}, carried);
  };
  Values first = test(conformed(e, op.initial, types));
  auto body = e.subgraph(joined(Types{{DType::int64, {}}, flag_type}, types),
                         joined(Types{flag_type}, types), [&](const Values &inputs) {
                           e.define(op.body.arguments(), sublist(inputs, 2, std::ssize(inputs)),
                                    op.symbols);
                           emit_block(e, op.body);
                           return test(conformed(e, op.body.results(), types));
                         });
  return e.op(dtypes_of(types), "Loop", joined(Values(1), first), {{"body", body}});
}

/// Exports only the checks that the user asked for. Where a check that another op implies is
/// violated, that op mostly fails by itself.
Values checked(Emitter &e, const Check &op, const Node &node) {
  if (node.source_loc().op != Check::def.name) return {};
  Relation relation = parse_relation(op.relation);
  Value a = e.sizes({op.a});
  Value b = e.sizes({op.b});
  Value holds = e.test(relation == Relation::at_most ? "LessOrEqual" : "Equal", {a, b});
  auto allow_one = [&](const Value &size) {
    holds = e.op("Or", {holds, e.test("Equal", {size, e.integers({1})})});
  };
  if (relation == Relation::equal_or_one || relation == Relation::broadcastable) allow_one(a);
  if (relation == Relation::broadcastable) allow_one(b);
  e.fail_unless(holds);
  return {};
}

Values failed(Emitter &e, const Failure &op, const Node &) {
  e.source_loc = op.reason;
  // The condition is random because an optimiser would fold a constant one, and fail before the
  // run.
  Value positive =
      e.op(DType::float32, "RandomUniform", {}, {{"shape", Ints{1}}, {"low", 1.F}, {"high", 2.F}});
  e.fail_unless(e.test("Less", {positive, e.number(0, DType::float32)}));
  return {};
}

Value sequence(Emitter &e, const Tensor &list) {
  return list.type().is_optional() ? e.op("OptionalGetElement", {e(list)}) : e(list);
}

Value position_in(Emitter &e, const Tensor &position) {
  return position.rank() == 0 ? e(position) : e.reshape(e(position), {});
}

/// `shape` is the result's shape for an empty list, which ConcatFromSequence rejects.
Value joined_list(Emitter &e, const Tensor &tensors, int64_t axis, bool stacks,
                  const Shape &shape) {
  Value list = sequence(e, tensors);
  Value is_empty = e.test("Equal", {e.op(DType::int64, "SequenceLength", {list}), e.integer(0)});
  TensorType type{list.dtype, Shape(shape.size(), varying_size)};
  auto empty = [&] { return Values{e.op("Expand", {e.number(0, list.dtype), e.sizes(shape)})}; };
  auto whole = [&] {
    return Values{e.op("ConcatFromSequence", {list}, {{"axis", axis}, {"new_axis", stacks}})};
  };
  return choose(e, is_empty, {type}, empty, whole)[0];
}

template <typename Op>
Rule joining(bool stacks) {
  return rule<Op>([=](Emitter &e, const Op &op, const Node &node) {
    Shape shape = node.result().shape();
    std::ranges::replace_if(shape, [&](const Dim &size) { return contains(op.symbols, size); }, 0);
    return joined_list(e, op.tensors, op.axis, stacks, shape);
  });
}

Value empty_one(Emitter &e, const EmptyContainer &op, const Node &node) {
  TensorType type = without_list_shapes({node.result().type()})[0];
  if (op.is_absent) {
    type.container = type.is_list() ? Container::list : Container::tensor;
    return e.op(type.dtype, "Optional", {}, {{"type", type}});
  }
  Value list = e.op(type.dtype, "SequenceEmpty", {}, {{"dtype", static_cast<int64_t>(type.dtype)}});
  return type.is_optional() ? e.op("Optional", {list}) : list;
}

std::vector<Rule> list_rules() {
  return {
      rule<EmptyContainer>(empty_one),
      rule<MakeList>([](Emitter &e, const MakeList &op, auto &) {
        return e.op("SequenceConstruct", e(op.arrays));
      }),
      rule<ListLength>([](Emitter &e, const ListLength &op, auto &) {
        return e.op(DType::int64, "SequenceLength", {sequence(e, op.tensors)});
      }),
      rule<ListPush>([](Emitter &e, const ListPush &op, auto &) {
        return e.op("SequenceInsert", {sequence(e, op.tensors), e(op.x)});
      }),
      rule<ListInsert>([](Emitter &e, const ListInsert &op, auto &) {
        return e.op("SequenceInsert",
                    {sequence(e, op.tensors), e(op.x), position_in(e, op.position)});
      }),
      rule<ListErase>([](Emitter &e, const ListErase &op, auto &) {
        return e.op("SequenceErase", {sequence(e, op.tensors), position_in(e, op.position)});
      }),
      rule<ListGet>([](Emitter &e, const ListGet &op, auto &) {
        return e.op("SequenceAt", {sequence(e, op.tensors), position_in(e, op.position)});
      }),
      rule<ListPick>([](Emitter &e, const ListPick &op, auto &) {
        Value item = e.op("SequenceAt", {sequence(e, op.tensors), position_in(e, op.position)});
        return e.op("SequenceConstruct", {item});
      }),
      rule<JoinedShape>([](Emitter &e, const JoinedShape &op, auto &) {
        Shape none(op.tensors.rank() + op.stacks, 0);
        return e.op(DType::int64, "Shape", {joined_list(e, op.tensors, op.axis, op.stacks, none)});
      }),
      rule<ListPop>([](Emitter &e, const ListPop &op, auto &) {
        Values last{sequence(e, op.tensors), e.integer(-1)};
        return Values{e.op("SequenceErase", last), e.op("SequenceAt", last)};
      }),
      joining<ListStack>(true),
      joining<ListConcatenate>(false),
      rule<JoinList>([](Emitter &e, const JoinList &op, auto &) {
        return joined_list(e, op.tensors, op.axis, op.stacks, op.shape);
      }),
      rule<MakeOptional>(
          [](Emitter &e, const MakeOptional &op, auto &) { return e.op("Optional", {e(op.x)}); }),
      rule<HasValue>([](Emitter &e, const HasValue &op, auto &) {
        return e.test("OptionalHasElement", {e(op.optional)});
      }),
      rule<OptionalValue>(
          [](Emitter &e, const OptionalValue &op, auto &) { return sequence(e, op.optional); }),
  };
}

} // namespace

std::vector<Rule> control_rules() {
  std::vector<Rule> rules = list_rules();
  rules.push_back(rule<Cond>(branched));
  rules.push_back(rule<WhileLoop>(looped));
  rules.push_back(rule<Check>(checked));
  rules.push_back(rule<Failure>(failed));
  rules.push_back(rule<Bind>([](Emitter &e, const Bind &op, auto &) {
    Value elements =
        op.values.rank() == 1 ? e(op.values) : e.reshape(e(op.values), {op.symbols.size()});
    for (int64_t i = 0; i < std::ssize(op.symbols); ++i)
      e.bind(op.symbols[i].symbol(), elements, i, true);
    return Values();
  }));
  return rules;
}

} // namespace sartor::onnx_out
