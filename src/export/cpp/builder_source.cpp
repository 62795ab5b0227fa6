// Turns each node into a call of its public builder.
#include "export/cpp/builder_source.h"

#include "export/cpp/syntax.h"
#include "graph/rebuild.h"
#include "graph/rules.h"
#include "graph/saved_text.h"
#include "support/shape/polynomial.h"

namespace sartor::cpp {
namespace {

using Tensors = std::vector<Tensor>;
using Texts = std::vector<std::string>;

std::string braced(const Texts &items) { return "{" + join(items) + "}"; }

class SourceWriter {
public:
  SourceWriter(const Graph &graph, WeightFile &weights)
      : graph_(graph), names_(names_of(graph)), weights_(weights) {}

  std::string write() {
    for (const std::string &name : graph_.functions() | std::views::drop(1))
      line("Graph ", functions_[name] = fresh(name), " = graph.function(", string_literal(name),
           ");");
    add_nodes(body_of(graph_));
    return text_;
  }

private:
  void line(const auto &...parts) {
    text_ += message(std::string(depth_ * 2, ' '), parts..., '\n');
  }
  std::string fresh(std::string_view hint) { return identifier(hint, count_++); }

  std::string size(const Dim &value) const { return size_expression(value, symbols_); }
  std::string tensor(const Tensor &value) const { return tensors_.at(id_of(value)); }

  std::string list(const Tensors &values) const {
    Texts items;
    for (const Tensor &value : values) items.push_back(tensor(value));
    return braced(items);
  }

  std::string literal(bool value) const { return value ? "true" : "false"; }
  std::string literal(int64_t value) const { return integer_literal(value); }
  std::string literal(double value) const { return real_literal(value); }
  std::string literal(const std::string &value) const { return string_literal(value); }
  std::string literal(DType value) const { return dtype_literal(value); }
  std::string literal(ReduceKind kind) const { return literal(to_text(kind)); }
  std::string literal(const Dim &value) const { return size(value); }
  std::string literal(const Array &) const {
    fail("internal error: an op's builder takes an array");
  }
  std::string literal(const Axes &axes) const {
    return !axes.list ? "{}" : axes.list->empty() ? "std::vector<int64_t>()" : literal(*axes.list);
  }
  template <typename T>
  std::string literal(const std::vector<T> &values) const {
    Texts items;
    for (const T &value : values) items.push_back(literal(value));
    return braced(items);
  }

  std::string array(const Array &value, const Tensor &holder) {
    if (std::optional<std::string> text = array_literal(value)) return *text;
    std::string stored = message("constants.at(", string_literal(weights_.add(value, holder)), ")");
    if (WeightFile::stored_type(value.dtype()) == value.dtype()) return stored;
    return message("Array::view(", literal(value.dtype()), ", ", literal(value.shape()), ", ",
                   stored, ".bytes())");
  }

  /// Also declares the symbols that no earlier input has declared.
  std::string input_shape(const Shape &shape) {
    for (const Dim &size : shape)
      if (std::string name = size.symbol(); !size.is_constant() && !symbols_.contains(name))
        line("const Dim ", symbols_[name] = fresh(name), "(", string_literal(name), ");");
    return literal(shape);
  }

  std::string input_call(const ops::Input &op, const TensorType &type) {
    std::string start = message(functions_.at(op.function), ".");
    std::string shape = input_shape(type.shape);
    if (type.is_tensor() && type.is_ranked())
      return message(start, "input(", literal(op.name), ", ", shape, ", ", literal(type.dtype),
                     ")");
    constexpr std::array containers{"tensor", "list", "optional", "optional_list"};
    constexpr std::array rank_kinds{"known", "unknown", "free"};
    return message(start, "typed_input(", literal(op.name), ", {", literal(type.dtype), ", ", shape,
                   ", Container::", containers.at(static_cast<size_t>(type.container)),
                   ", RankKind::", rank_kinds.at(static_cast<size_t>(type.rank_kind)), "})");
  }

  /// For the ops whose builders are methods of `Graph`, or are written by hand.
  std::optional<std::string> own_call(const Node &node) {
    if (auto op = node.as<ops::Input>()) return input_call(*op, node.result().type());
    if (auto op = node.as<ops::DefaultInput>())
      return message(functions_.at(op->function), ".default_input(", literal(op->name), ", ",
                     array(op->value, node.result()), ", ", input_shape(op->shape), ")");
    if (auto op = node.as<ops::Output>())
      return message(functions_.at(op->function), ".output(", literal(op->name), ", ",
                     tensor(op->value), ")");
    if (auto op = node.as<ops::Variable>())
      return message(op->role == state_role ? "graph.state_variable(" : "graph.variable(",
                     literal(op->name), ", ", array(op->initial, node.result()), ")");
    if (auto op = node.as<ops::Assign>())
      return message(functions_.at(op->function), ".assign(", tensor(op->variable), ", ",
                     tensor(op->value), ")");
    if (auto op = node.as<ops::Constant>())
      return message("graph.constant(", array(op->value, node.result()), ")");
    if (auto op = node.as<ops::EmptyContainer>()) {
      const TensorType &type = node.result().type();
      if (!op->is_absent) return message("graph.empty_list(", literal(type.dtype), ")");
      return message("graph.empty_optional(", literal(type.dtype), ", ", literal(type.is_list()),
                     ")");
    }
    if (auto op = node.as<ops::Einsum>())
      return message("einsum(", literal(op->subscripts), ", ", list(node.operands()), ")");
    auto op = node.as<ops::Pad>();
    if (!op) return std::nullopt;
    Texts widths;
    for (size_t i = 0; i < op->before.size(); ++i)
      widths.push_back("PadWidth" + braced({size(op->before[i]), size(op->after[i])}));
    return message("pad(", tensor(op->x), ", ", braced(widths), ", ", literal(op->mode), ", ",
                   tensor(op->constant_values), ")");
  }

  /// Omits the arguments that have their default values, where C++ allows that.
  std::string generated_call(const Node &node) const {
    const OpDef &def = node.def();
    if (!is_public_op(def)) fail("internal error: ", node.source_loc(), " holds the op ", def.name);
    OpArgs args = node.args();
    Texts arguments, options;
    size_t needed = 0;
    auto add = [&](const std::string &text, bool is_default) {
      arguments.push_back(text);
      if (!is_default) needed = arguments.size();
    };
    if (def.operands.empty()) add("graph", false);
    for (size_t i = 0; i < def.operands.size(); ++i) {
      const Tensors &group = args.operands[i];
      bool is_list = def.operands[i].arity == Arity::many;
      add(is_list || group.empty() ? list(group) : tensor(group[0]), !is_list && group.empty());
    }
    for (size_t i = 0; i < def.attributes.size(); ++i) {
      const AttributeDef &attribute = def.attributes[i];
      if (attribute.binds) continue;
      std::string text =
          std::visit([&](const auto &value) { return literal(value); }, args.attributes[i]);
      if (!attribute.is_option)
        add(text, text == attribute.default_source);
      else if (text != attribute.default_source)
        options.push_back(message(".", attribute.name, " = ", text));
    }
    add(braced(options), options.empty());
    arguments.resize(needed);
    return message(def.name, "(", join(arguments), ")");
  }

  std::string hint_for(const Node &node) const {
    auto names = node.results().size() == 1 ? names_.find(id_of(node.result())) : names_.end();
    return names == names_.end() ? std::string(node.def().name) : names->second.front();
  }

  void name_items(const Tensors &values, const std::string &vector) {
    for (size_t i = 0; i < values.size(); ++i)
      tensors_[id_of(values[i])] = message(vector, "[", i, "]");
  }

  /// Declares each of `symbols` that is a size of one of `values`.
  void declare_symbols(Shape symbols, const Tensors &values) {
    for (const Tensor &value : values)
      for (size_t axis = 0; axis < value.type().shape.size(); ++axis)
        if (const Dim &size = value.type().shape[axis]; std::erase(symbols, size) > 0)
          line("const Dim ", symbols_[size.symbol()] = fresh("size"), " = ", tensor(value), ".dim(",
               axis, ");");
  }

  void add_lambda(const Block &block, const Shape &symbols, bool gives_flag) {
    std::string carried = block.arguments().empty() ? "" : fresh("carried");
    line("[&](", carried.empty() ? "" : "const Tensors &" + carried, ") -> ",
         gives_flag ? "Tensor {" : "Tensors {");
    ++depth_;
    name_items(block.arguments(), carried);
    declare_symbols(symbols, block.arguments());
    add_nodes(block);
    line("return ", gives_flag ? tensor(block.results()[0]) : list(block.results()), ";");
    --depth_;
  }

  void add_control_flow(const Node &node) {
    bool is_loop = node.is<ops::WhileLoop>();
    std::string name = fresh(is_loop ? "loop" : "branch");
    line("Tensors ", name, " = ",
         is_loop ? "while_loop(" : "cond(" + tensor(node.operands()[0]) + ",");
    depth_ += 2;
    add_lambda(node.regions()[0], symbols_bound_by(node), is_loop);
    line("},");
    add_lambda(node.regions()[1], symbols_bound_by(node), false);
    line("}", is_loop ? ", " + list(node.operands()) : "", ");");
    depth_ -= 2;
    name_items(node.results(), name);
  }

  void add_bind(const ops::Bind &op) {
    auto is_signed = [](const Dim &symbol) { return is_signed_symbol(symbol.symbol()); };
    std::string name = fresh("sizes");
    line("const Shape ", name, " = bind_sizes(", tensor(op.values),
         std::ranges::any_of(op.symbols, is_signed) ? ", true);" : ");");
    for (size_t i = 0; i < op.symbols.size(); ++i)
      symbols_[op.symbols[i].symbol()] = message(name, "[", i, "]");
  }

  void add_call(const Node &node) {
    std::optional<std::string> own = own_call(node);
    std::string call = own ? *own : generated_call(node);
    if (node.results().empty()) return line(call, ";");
    std::string name = fresh(hint_for(node));
    if (node.def().gives_many) {
      line("Tensors ", name, " = ", call, ";");
      return name_items(node.results(), name);
    }
    line("Tensor ", name, " = ", call, ";");
    tensors_[id_of(node.result())] = name;
  }

  void add_nodes(const Block &block) {
    SourceLoc source_loc;
    for (const Node &node : stated_nodes(block)) {
      // The lines of one source node share a comment.
      bool is_plain =
          node.is<ops::Constant>() || node.source_loc() == SourceLoc::of_call("", node.def().name);
      if (!is_plain && !node.source_loc().empty() &&
          std::exchange(source_loc, node.source_loc()) != source_loc)
        line("// ", comment_text(source_loc.str()));
      if (auto op = node.as<ops::Bind>())
        add_bind(*op);
      else if (node.def().regions > 0)
        add_control_flow(node);
      else
        add_call(node);
      declare_symbols(symbols_bound_by(node), node.results());
    }
  }

  Graph graph_;
  TensorNames names_;
  WeightFile &weights_;
  // The C++ expression for each tensor.
  std::unordered_map<const void *, std::string> tensors_;
  std::map<std::string, std::string> symbols_, functions_{{"", "graph"}};
  std::string text_;
  size_t depth_ = 1, count_ = 0;
};

} // namespace

std::string builder_statements(const Graph &graph, WeightFile &weights) {
  return SourceWriter(graph, weights).write();
}

} // namespace sartor::cpp
