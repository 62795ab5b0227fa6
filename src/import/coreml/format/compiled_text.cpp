#include "import/coreml/format/compiled.h"
#include "import/coreml/format/terms.h"
#include "support/dtype/element.h"
#include "support/io/file_kind.h"
#include "support/message.h"

namespace sartor::coreml {
namespace {

const Term &entry(const std::vector<Term> &terms, size_t index) {
  if (index >= terms.size()) fail("expected ", index + 1, " entries or more, got ", terms.size());
  return terms[index];
}

Type type_from(const Term &term) {
  if (term.word == "dict" || term.word == "tuple") return {};
  if (term.word == "list" || term.word == "state") {
    Type inner = type_from(entry(term.parameters, 0));
    if (inner.kind != Type::Kind::tensor) return {};
    inner.kind = term.word == "list" ? Type::Kind::list : Type::Kind::state;
    return inner;
  }
  if (term.word != "tensor") return {Type::Kind::tensor, &element_type(term.word), Ints()};
  Type type{Type::Kind::tensor, &element_type(entry(term.parameters, 0).word)};
  Ints shape;
  for (const Term *size : entry(term.parameters, 1).leaves()) {
    if (size->word.ends_with('*') || size->word == "...") return type;
    if (size->word != "?" && size->integer() < 0) fail("expected a size, got ", size->word);
    shape.push_back(size->word == "?" ? unknown_size : size->integer());
  }
  type.shape = shape;
  return type;
}

const Term &blob_field(const Term &blob, std::string_view key) {
  const Term *field = blob.find(key);
  if (!field || field->leaves().size() != 1) fail("expected the BLOBFILE's ", key, ", got none");
  return *field->leaves()[0];
}

Value value_from(const Term &term) {
  Value value{type_from(term)};
  if (!value.type.element) return value;
  if (term.items.size() == 1 && term.items[0].word == "BLOBFILE" && !term.items[0].is_quoted) {
    value.blob = {blob_field(term.items[0], "path").text(),
                  blob_field(term.items[0], "offset").integer()};
    return value;
  }
  std::vector<const Term *> leaves = term.leaves();
  if (value.type.kind == Type::Kind::list || value.type.shape == Ints{unknown_size})
    value.type = {Type::Kind::tensor, value.type.element, Ints{std::ssize(leaves)}};
  const Ints &shape = constant_shape(value.type);
  if (std::ssize(leaves) != element_count(shape))
    fail("expected ", element_count(shape), " elements for ", value.type, ", got ", leaves.size());
  const ElementType &element = *value.type.element;
  if (!element.is_text()) value.numbers = Array::empty(element.dtype, shape);
  for (int64_t i = 0; i < std::ssize(leaves); ++i)
    if (element.is_text())
      value.texts.push_back(leaves[i]->text());
    else if (is_float(element.dtype))
      set_element(value.numbers, i, leaves[i]->real());
    else
      set_element(value.numbers, i, leaves[i]->integer());
  return value;
}

std::vector<Argument> arguments_from(const Term &term) {
  std::vector<Argument> arguments;
  for (const Term &one : term.word.empty() ? std::span(term.items) : std::span(&term, 1))
    arguments.push_back(one.has_items ? Argument(value_from(one)) : std::string(one.word));
  return arguments;
}

Ints integers_from(const Term &term) {
  Ints integers;
  for (const Term *leaf : term.leaves()) integers.push_back(leaf->integer());
  return integers;
}

/// Calls `visit` with the key and the value of each entry of `{{"key", value}, ...}`.
void for_each_entry(const Term &dictionary, const auto &visit) {
  for (const Term &pair : dictionary.items)
    visit(entry(pair.items, 0).text(), entry(pair.items, 1));
}

void read_flexibility(const std::string &kind, const Term &facts, std::vector<Feature> &inputs) {
  for_each_entry(facts, [&](const std::string &name, const Term &fact) {
    if (kind == "DefaultShapes") feature_named(inputs, name).usual_shape = integers_from(fact);
    if (kind == "RangeDims")
      for (const Term &range : fact.items)
        feature_named(inputs, name)
            .ranges.emplace_back(entry(range.items, 0).integer(), entry(range.items, 1).integer());
    if (kind == "EnumeratedShapes")
      for_each_entry(fact, [&](const std::string &input, const Term &shape) {
        feature_named(inputs, input).shapes.push_back(integers_from(shape));
      });
  });
}

/// Reads the part of the model's description that Apple's compiler moves into function attributes.
void read_features(const Term &attributes, Function &function) {
  for (const TypedName &input : function.body.inputs) feature_named(function.inputs, input.name);
  if (const Term *sizes = attributes.find("FlexibleShapeInformation");
      sizes && !sizes->items.empty())
    for_each_entry(sizes->items[0], [&](const std::string &kind, const Term &facts) {
      read_flexibility(kind, facts, function.inputs);
    });
  if (const Term *defaults = attributes.find("CoreML_InputDefaultValues"))
    for_each_entry(entry(defaults->items, 0), [&](const std::string &name, const Term &value) {
      feature_named(function.inputs, name).fallback = value.real();
    });
}

class TextReader : public TermReader {
public:
  using TermReader::TermReader;

  Program program() {
    expect("program");
    term();
    attributes();
    expect("{");
    Program found;
    while (!accept("}")) found.functions.push_back(function());
    if (!at_end()) refuse("the end of the file");
    return found;
  }

private:
  Term attributes() { return peek('[') ? term() : Term(); }

  TypedName typed_name(const Term &of_type) { return {std::string(word()), type_from(of_type)}; }

  std::vector<TypedName> parameters() {
    std::vector<TypedName> names;
    for (expect("("); !accept(")"); names.push_back(typed_name(type())))
      if (!names.empty()) expect(",");
    return names;
  }

  void read_body(Block &block, int depth) {
    if (depth > max_nesting) fail("blocks may nest ", max_nesting, " deep, got more");
    for (expect("{"); !accept("}");) block.operations.push_back(operation(depth));
    expect("->");
    Term outputs = term();
    for (const Term *output : outputs.leaves()) block.outputs.emplace_back(output->word);
  }

  Operation operation(int depth) {
    Operation found;
    Term call = term();
    if (!call.has_items) { // It is the type of the first output.
      found.outputs.push_back(typed_name(call));
      while (accept(",")) found.outputs.push_back(typed_name(type()));
      expect("=");
      call = term();
    }
    found.type = call.word;
    for (const Term &input : call.items)
      found.inputs[std::string(input.key)] = arguments_from(input);
    for (Term all = attributes(); const Term &attribute : all.items)
      found.attributes[std::string(attribute.key)] = value_from(attribute);
    while (peek('(') || peek('{')) {
      Block &block = found.blocks.emplace_back();
      if (peek('(')) block.inputs = parameters();
      read_body(block, depth + 1);
      accept(",");
    }
    expect(";");
    return found;
  }

  Function function() {
    expect("func");
    Term head = type();
    Function found{std::string(head.word), opset_number(entry(head.parameters, 0).word)};
    found.body.inputs = parameters();
    read_features(attributes(), found);
    read_body(found.body, 0);
    expect(";");
    return found;
  }
};

} // namespace

Program read_text(std::string_view text) {
  TextReader reader(without_byte_order_mark(text));
  try {
    return reader.program();
  } catch (const Error &error) {
    fail("line ", reader.line(), ": ", error.what());
  }
}

} // namespace sartor::coreml
