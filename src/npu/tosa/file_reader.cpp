#include "npu/tosa/encoding.h"
#include "npu/tosa/file.h"
#include "support/dtype/element.h"
#include "support/message.h"

#include <set>

namespace sartor::tosa {
namespace {

namespace fb = flatbuffers;
using Names = std::vector<std::string>;

/// Twice the deepest that a level allows, so that `check` can say by how much a file is too deep.
constexpr int max_nesting = 512;

std::string text_of(const fb::String *text) { return text ? text->str() : ""; }

std::string_view view_of(const fb::Vector<uint8_t> *bytes) {
  return bytes ? std::string_view(reinterpret_cast<const char *>(bytes->data()), bytes->size())
               : "";
}

Ints numbers_of(const fb::Vector<int32_t> *numbers) {
  return numbers ? Ints(numbers->begin(), numbers->end()) : Ints();
}

template <typename T>
std::vector<const T *> items_of(const fb::Vector<fb::Offset<T>> *items) {
  std::vector<const T *> all;
  for (fb::uoffset_t i = 0; items && i < items->size(); ++i) all.push_back(items->Get(i));
  return all;
}

template <typename Root>
const Root &verified(std::string_view bytes) {
  const auto *start = reinterpret_cast<const uint8_t *>(bytes.data());
  size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  constexpr int max_depth = 16;
  if (!fb::Verifier(start, size, max_depth, size / 4 + 1)
           .VerifyBuffer<Root>(stored::FileIdentifier()))
    fail("expected a whole TOSA file, got ", bytes.size(), " bytes that are cut short or damaged");
  return *fb::GetRoot<Root>(start);
}

/// The names of one block, inside those of the blocks that run it.
struct Scope {
  const Scope *outer;
  std::map<std::string, const stored::Tensor *> tensors = {};
  std::map<std::string, const stored::Shape *> shapes = {};
  std::map<std::string, ValueId> defined = {};

  const stored::Tensor *variable(const std::string &name) const {
    auto entry = tensors.find(name);
    if (entry == tensors.end()) return outer ? outer->variable(name) : nullptr;
    return entry->second->is_variable() ? entry->second : nullptr;
  }
};

class Reader {
public:
  explicit Reader(const SharedBytes &bytes) : bytes_(bytes), budget_(16 * std::ssize(bytes.view)) {}

  Module run(const stored::File &file) {
    for (const stored::Region *region : items_of(file.regions()))
      if (std::vector blocks = items_of(region->blocks()); !blocks.empty())
        blocks_.emplace(counted(text_of(region->name())), blocks[0]);
    for (const stored::Region *region : items_of(file.regions()))
      for (const stored::Block *block : items_of(region->blocks()))
        blocks_.emplace(counted(text_of(block->name())), block);
    if (blocks_.empty()) fail("expected a region with a block, got none");
    const stored::Block &main =
        block_named(blocks_.contains("main") ? "main" : text_of(file.regions()->Get(0)->name()));
    module_.main = read_body(main, nullptr, 0);
    module_.input_names = names_in(main.inputs());
    module_.output_names = names_in(main.outputs());
    return std::move(module_);
  }

private:
  /// Charges a size budget. Parts of a FlatBuffer may be shared, so a small file could expand to a
  /// huge module.
  void spend(size_t amount) {
    budget_ -= static_cast<int64_t>(amount) + 8;
    if (budget_ < 0)
      fail("expected a file whose parts are used a few times, got one that repeats them endlessly");
  }
  template <typename T>
  T counted(T items) {
    spend(items.size());
    return items;
  }

  Names names_in(const fb::Vector<fb::Offset<fb::String>> *stored) {
    Names names;
    for (const fb::String *name : items_of(stored)) names.push_back(counted(name->str()));
    return names;
  }

  const stored::Block &block_named(const std::string &name) const {
    if (!blocks_.contains(name))
      fail("expected the name of a region or a block, got ", quote(name));
    return *blocks_.at(name);
  }

  Value declared(const stored::Tensor &tensor) {
    if (tensor.is_unranked() || tensor.scale_type() != stored::Type::unknown)
      fail("expected a tensor of TOSA 1.0, got one ",
           tensor.is_unranked() ? "without a rank" : "with block scales");
    Value value{decode_type(tensor.type()), counted(numbers_of(tensor.shape()))};
    if (!value.shape.empty() && std::ranges::min(value.shape) < 0)
      fail("expected fixed sizes, as TOSA 1.0 has, got ", value.shape);
    return value;
  }

  std::string_view stored_bytes(const stored::Tensor &tensor) const {
    if (tensor.offset() <= 1) return view_of(tensor.data());
    if (tensor.offset() > bytes_.view.size() ||
        tensor.size() > bytes_.view.size() - tensor.offset())
      fail("expected data within the file's ", bytes_.view.size(), " bytes, got ", tensor.size(),
           " bytes at ", tensor.offset());
    return bytes_.view.substr(tensor.offset(), tensor.size());
  }

  Value with_data(const stored::Tensor &tensor) {
    Value value = declared(tensor);
    value.data = decode_elements(value.dtype, value.shape, {stored_bytes(tensor), bytes_.owner});
    spend(value.data->byte_size() / 4);
    return value;
  }

  ValueId define(Scope &scope, const std::string &name, bool is_constant) {
    return in_context(message("tensor ", quote(name)), [&] {
      if (scope.defined.contains(name)) fail("expected one operator or input to give it, got two");
      if (auto shape = scope.shapes.find(name); shape != scope.shapes.end()) {
        if (!is_constant) fail("expected a constant shape, as TOSA 1.0 has, got a computed one");
        Array sizes = decode_elements(DType::int64, {shape->second->rank()},
                                      {view_of(shape->second->data()), bytes_.owner});
        return scope.defined[name] = module_.add_shape(counted(get_elements<int64_t>(sizes)));
      }
      const Scope *home = &scope;
      while (home && !home->tensors.contains(name)) home = home->outer;
      if (!home) fail("expected it among the block's tensors, got no such entry");
      const stored::Tensor &tensor = *home->tensors.at(name);
      return scope.defined[name] = module_.add(is_constant ? with_data(tensor) : declared(tensor));
    });
  }

  std::string variable_name(const stored::Tensor &tensor) {
    std::string name = counted(text_of(tensor.variable_name()));
    if (name.empty()) name = text_of(tensor.name());
    in_context(message("variable ", quote(name)), [&] {
      Value &variable = module_.variables.emplace(name, declared(tensor)).first->second;
      if (!variable.data && !stored_bytes(tensor).empty()) variable = with_data(tensor);
    });
    return name;
  }

  ValueId use(Scope &scope, const std::string &name, Body &body) {
    if (const stored::Tensor *variable = scope.variable(name)) {
      body.operators.push_back({Code::variable_read,
                                {},
                                {module_.add(declared(*variable))},
                                {.name = variable_name(*variable)},
                                message("tensor ", quote(name))});
      return body.operators.back().outputs[0];
    }
    for (const Scope *home = &scope; home; home = home->outer)
      if (home->defined.contains(name)) return home->defined.at(name);
    fail("expected an input or a result of an operator, got ", quote(name));
  }

  template <typename T>
  void read_attribute(const fb::Table &table, fb::voffset_t slot, const Operator &op, T &value) {
    if constexpr (std::is_same_v<T, Ints>) {
      value = counted(numbers_of(table.GetPointer<const fb::Vector<int32_t> *>(slot)));
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = counted(std::string(view_of(table.GetPointer<const fb::Vector<uint8_t> *>(slot))));
    } else if constexpr (std::is_same_v<T, double>) {
      if (op.inputs.empty()) return;
      SharedBytes bytes{view_of(table.GetPointer<const fb::Vector<uint8_t> *>(slot)), bytes_.owner};
      value = get_element<double>(decode_elements(module_[op.inputs[0]].dtype, {}, bytes), 0);
    } else if constexpr (std::is_same_v<T, DType>) {
      value = decode_type(static_cast<stored::Type>(table.GetField<uint32_t>(slot, 0)));
    } else if constexpr (std::is_same_v<T, bool>) {
      value = table.GetField<uint8_t>(slot, 0) != 0;
    } else if constexpr (std::is_enum_v<T>) {
      value = static_cast<T>(std::min<uint32_t>(table.GetField<uint32_t>(slot, 0), UINT8_MAX));
      // Writers leave the mode out for integers.
      if (std::is_same_v<T, NanMode> && value == T::unknown) value = T{1};
    } else {
      value = table.GetField<int32_t>(slot, 0);
    }
  }

  void read_attributes(const stored::Operator &stored, Operator &op, const Scope &scope,
                       int depth) {
    const OperatorDef &def = def_of(op.code);
    const auto *table = static_cast<const fb::Table *>(stored.attribute());
    bool has_own = table && static_cast<Code>(stored.attribute_type()) == op.code;
    if (has_own && op.code == Code::cast && stored.attribute_as_CAST()->input_unsigned())
      fail("expected a cast of TOSA 1.0, got one with input_unsigned");
    if (def.attributes.empty() && def.bodies == 0) return;
    if (!has_own)
      fail("expected the attributes of ", def.name, ", got ",
           table ? "those of another operator" : "none");
    for_each_attribute(op, [&](std::string_view name, auto &value) {
      in_context(name,
                 [&] { read_attribute(*table, attribute_slot(op.code, name).value(), op, value); });
    });
    for (std::string_view field : {"first_body", "second_body"})
      if (std::optional slot = attribute_slot(op.code, field))
        op.bodies.push_back(read_body(
            block_named(text_of(table->GetPointer<const fb::String *>(*slot))), &scope, depth + 1));
  }

  void read_operator(const stored::Operator &stored, Scope &scope, Body &body, int depth) {
    Names outputs = names_in(stored.outputs());
    std::string source_loc =
        outputs.empty() ? "an operator" : message("tensor ", quote(outputs[0]));
    if (stored.code() < 1 || stored.code() > all_operators().size())
      fail(source_loc, ": expected one of the ", all_operators().size(),
           " operators of TOSA 1.0, got the number ", stored.code());
    Operator op{static_cast<Code>(stored.code()), {}, {}, {}, source_loc};
    std::string place = counted(stored.location() ? text_of(stored.location()->text()) : "");
    if (place.size() > 7 && place.starts_with("loc(\"") && place.ends_with("\")"))
      place = place.substr(5, place.size() - 7);
    if (!place.empty() && place != "loc(unknown)")
      op.source_loc = message(source_loc, " from ", quote(place));
    if (op.code == Code::constant || op.code == Code::const_shape) {
      for (const std::string &name : outputs)
        if (!scope.variable(name)) define(scope, name, true);
      return;
    }
    if (op.code == Code::variable) return;
    // A variable is a tensor of the block, and these only copy from or to it.
    if (op.code == Code::variable_read || op.code == Code::variable_write) op.code = Code::identity;
    auto read = [&] {
      for (const std::string &name : names_in(stored.inputs()))
        op.inputs.push_back(use(scope, name, body));
      read_attributes(stored, op, scope, depth);
    };
    depth == 0 ? in_context(source_loc, read) : read();
    std::vector<Operator> writes;
    for (const std::string &name : outputs) {
      const stored::Tensor *variable = scope.variable(name);
      op.outputs.push_back(variable ? module_.add(declared(*variable))
                                    : define(scope, name, false));
      if (variable)
        writes.push_back({Code::variable_write,
                          {op.outputs.back()},
                          {},
                          {.name = variable_name(*variable)},
                          op.source_loc});
    }
    body.operators.push_back(std::move(op));
    std::ranges::move(writes, std::back_inserter(body.operators));
  }

  /// Sorts topologically, since the format promises no order. Keeps the file's order where it is
  /// valid.
  std::vector<const stored::Operator *> in_running_order(const stored::Block &block,
                                                         const Scope &scope) {
    std::vector<const stored::Operator *> all = items_of(block.operators()), sorted;
    std::map<std::string, std::vector<size_t>> readers;
    for (const stored::Operator *op : all)
      for (const std::string &name : names_in(op->outputs()))
        if (!scope.variable(name) && !scope.defined.contains(name)) readers[name];
    Ints missing(all.size());
    std::set<size_t> ready;
    for (size_t i = 0; i < all.size(); ++i) {
      for (const std::string &name : names_in(all[i]->inputs()))
        if (readers.contains(name)) readers[name].push_back(i), ++missing[i];
      if (missing[i] == 0) ready.insert(i);
    }
    while (!ready.empty()) {
      sorted.push_back(all[ready.extract(ready.begin()).value()]);
      for (const std::string &name : names_in(sorted.back()->outputs()))
        if (auto entry = readers.extract(name))
          for (size_t reader : entry.mapped())
            if (--missing[reader] == 0) ready.insert(reader);
    }
    if (sorted.size() < all.size())
      fail("expected operators without a cycle, got ", all.size() - sorted.size(),
           " that wait for ", quote(readers.begin()->first));
    return sorted;
  }

  Body read_body(const stored::Block &block, const Scope *outer, int depth) {
    if (depth > max_nesting) fail("loops and branches may nest ", max_nesting, " deep, got more");
    spend(0);
    Scope scope{outer};
    for (const stored::Tensor *tensor : items_of(block.tensors())) {
      scope.tensors.emplace(counted(text_of(tensor->name())), tensor);
      if (tensor->is_variable()) variable_name(*tensor);
    }
    for (const stored::Shape *shape : items_of(block.shapes()))
      scope.shapes.emplace(counted(text_of(shape->name())), shape);
    Body body;
    for (const std::string &name : names_in(block.inputs()))
      body.inputs.push_back(define(scope, name, false));
    for (const stored::Operator *op : counted(in_running_order(block, scope)))
      read_operator(*op, scope, body, depth);
    for (const std::string &name : names_in(block.outputs()))
      body.outputs.push_back(use(scope, name, body));
    return body;
  }

  const SharedBytes &bytes_;
  int64_t budget_;
  std::map<std::string, const stored::Block *> blocks_;
  Module module_;
};

} // namespace

Module read_file(const SharedBytes &bytes) {
  if (reinterpret_cast<uintptr_t>(bytes.view.data()) % sizeof(uint64_t) != 0)
    return read_file(copy_bytes(bytes.view));
  // Other versions give the same field values other meanings, so check the version first.
  const stored::Version &version = *verified<stored::Header>(bytes.view).version();
  if (version.major_number() != 1)
    fail("expected a file of TOSA 1, got version ", version.major_number(), ".",
         version.minor_number(), ".", version.patch_number(),
         version.major_number() == 0 ? "; convert the model again with tools for TOSA 1.0" : "");
  return Reader(bytes).run(verified<stored::File>(bytes.view));
}

} // namespace sartor::tosa
