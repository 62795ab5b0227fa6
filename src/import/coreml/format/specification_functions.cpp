// The messages of MIL.proto.
#include "import/coreml/format/specification.h"
#include "import/coreml/format/weights.h"
#include "support/dtype/bit_stream.h"
#include "support/dtype/element.h"

namespace sartor::coreml {
namespace {

void expect_depth(int depth) {
  if (depth > max_nesting) fail("blocks and types may nest ", max_nesting, " deep, got more");
}

/// The last field of that number, which must hold bytes.
std::string_view part_of(std::string_view message, uint32_t number) {
  std::string_view part;
  for (Field field(message); field.next();)
    if (field.number() == number) part = field.bytes();
  return part;
}

/// Empty where the size is variadic.
std::optional<int64_t> read_size(std::string_view bytes) {
  for (Field kind(bytes); kind.next();) {
    bool is_constant = kind.number() == 1;
    int64_t value = 0;
    for (Field field(kind.bytes()); field.next();) value = field.integer();
    if (is_constant && value < 0) fail("expected a size below 2^63, got a larger one");
    if (is_constant) return value;
    if (value != 0) return std::nullopt;
  }
  return unknown_size;
}

Type read_tensor_type(std::string_view bytes) {
  int64_t number = 0;
  bool has_rank = true;
  Ints shape;
  for (Field field(bytes); field.next();) {
    if (field.number() == 1) number = field.integer();
    if (field.number() == 2) has_rank = field.integer() >= 0 && has_rank;
    if (field.number() != 3) continue;
    std::optional<int64_t> size = read_size(field.bytes());
    shape.push_back(size.value_or(unknown_size));
    has_rank = has_rank && size;
  }
  return {Type::Kind::tensor, &element_type(number),
          has_rank ? std::optional(shape) : std::nullopt};
}

Type read_type(std::string_view bytes, int depth = 0) {
  constexpr uint32_t tensor = 1, list = 2, state = 5;
  expect_depth(depth);
  for (Field field(bytes); field.next();) {
    if (field.number() == tensor) return read_tensor_type(field.bytes());
    if (field.number() != list && field.number() != state) continue;
    Type inner = read_type(part_of(field.bytes(), 1), depth + 1);
    if (inner.kind != Type::Kind::tensor) break;
    inner.kind = field.number() == list ? Type::Kind::list : Type::Kind::state;
    return inner;
  }
  return {};
}

TypedName read_typed_name(std::string_view bytes) {
  return {std::string(part_of(bytes, 1)), read_type(part_of(bytes, 2))};
}

/// The contents of `TensorValue` messages, of which a list has several.
struct Elements {
  void add(std::string_view tensor) {
    for (Field kind(tensor); kind.next();)
      for (Field field(kind.bytes()); field.next();) {
        switch (field.number() == 1 ? kind.number() : 0) {
        case 1: field.append_reals<float>(reals); break;
        case 2:
        case 3:
        case 5: field.append(integers); break;
        case 4: texts.push_back(field.text()); break;
        case 6: field.append_reals<double>(reals); break;
        case 7: packed = field.bytes(); break;
        default: break;
        }
      }
  }

  std::vector<double> reals;
  Ints integers;
  std::vector<std::string> texts;
  std::optional<std::string_view> packed;
};

class ProgramReader {
public:
  explicit ProgramReader(std::shared_ptr<const void> owner) : owner_(std::move(owner)) {}

  Function read_function(std::string_view entry) const {
    Function function{std::string(part_of(entry, 1))};
    std::string_view bytes = part_of(entry, 2), opset = part_of(bytes, 2);
    function.opset = opset_number(opset);
    std::vector<TypedName> inputs;
    std::optional<std::string_view> body;
    for (Field field(bytes); field.next();) {
      if (field.number() == 1) inputs.push_back(read_typed_name(field.bytes()));
      if (field.number() != 3) continue;
      if (std::string_view block = field.bytes(); part_of(block, 1) == opset)
        body = part_of(block, 2);
    }
    if (!body) fail("expected a block for the opset ", quote(opset), ", got none");
    function.body = read_block(*body, 0);
    function.body.inputs = inputs;
    return function;
  }

private:
  Array numbers_of(const Type &type, const Elements &elements) const {
    const Ints &shape = constant_shape(type);
    const ElementType &element = *type.element;
    if (elements.packed) {
      int64_t size = packed_size(shape, element.bits);
      if (std::ssize(*elements.packed) != size)
        fail("expected ", size, " bytes for ", type, ", got ", elements.packed->size());
      return stored_elements({*elements.packed, owner_}, type);
    }
    size_t count = elements.reals.empty() ? elements.integers.size() : elements.reals.size();
    if (std::cmp_not_equal(count, element_count(shape)))
      fail("expected ", element_count(shape), " elements for ", type, ", got ", count);
    Array array = Array::empty(element.dtype, shape);
    for (int64_t i = 0; i < array.size(); ++i)
      if (elements.reals.empty())
        set_element(array, i, elements.integers[i]);
      else
        set_element(array, i, elements.reals[i]);
    return array;
  }

  Value read_value(std::string_view bytes) const {
    constexpr uint32_t tensor = 1, type = 2, immediate = 3, list = 3, blob = 5;
    Value value{read_type(part_of(bytes, type))};
    if (!value.type.element) return value;
    if (std::string_view place = part_of(bytes, blob); !place.empty()) {
      value.blob = {std::string(part_of(place, 1)), 0};
      for (Field field(place); field.next();)
        if (field.number() == 2) value.blob->second = field.integer();
      return value;
    }
    Elements elements;
    elements.add(part_of(part_of(bytes, immediate), tensor));
    int64_t length = 0;
    for (Field item(part_of(part_of(bytes, immediate), list)); item.next(); ++length)
      elements.add(part_of(part_of(item.bytes(), immediate), tensor));
    if (value.type.kind == Type::Kind::list)
      value.type = {Type::Kind::tensor, value.type.element, Ints{length}};
    if (value.type.element->is_text())
      value.texts = std::move(elements.texts);
    else
      value.numbers = numbers_of(value.type, elements);
    return value;
  }

  std::vector<Argument> read_arguments(std::string_view bytes) const {
    std::vector<Argument> arguments;
    for (Field list(bytes); list.next();)
      for (Field field(list.bytes()); field.next();) {
        if (field.number() == 1) arguments.emplace_back(field.text());
        if (field.number() == 2) arguments.emplace_back(read_value(field.bytes()));
      }
    return arguments;
  }

  Operation read_operation(std::string_view bytes, int depth) const {
    Operation operation;
    for (Field field(bytes); field.next();) {
      if (field.number() > 5) continue;
      std::string_view part = field.bytes();
      auto key = [&] { return std::string(part_of(part, 1)); };
      switch (field.number()) {
      case 1: operation.type = part; break;
      case 2: operation.inputs[key()] = read_arguments(part_of(part, 2)); break;
      case 3: operation.outputs.push_back(read_typed_name(part)); break;
      case 4: operation.blocks.push_back(read_block(part, depth + 1)); break;
      default: operation.attributes[key()] = read_value(part_of(part, 2));
      }
    }
    return operation;
  }

  Block read_block(std::string_view bytes, int depth) const {
    expect_depth(depth);
    Block block;
    for (Field field(bytes); field.next();) {
      if (field.number() == 1) block.inputs.push_back(read_typed_name(field.bytes()));
      if (field.number() == 2) block.outputs.push_back(field.text());
      if (field.number() == 3) block.operations.push_back(read_operation(field.bytes(), depth));
    }
    return block;
  }

  std::shared_ptr<const void> owner_;
};

} // namespace

std::vector<Function> read_functions(const SharedBytes &program) {
  ProgramReader reader(program.owner);
  std::vector<Function> functions;
  for (Field field(program.view); field.next();)
    if (field.number() == 2) functions.push_back(reader.read_function(field.bytes()));
  // Protobuf writes a map in any order.
  std::ranges::sort(functions, {}, &Function::name);
  return functions;
}

} // namespace sartor::coreml
