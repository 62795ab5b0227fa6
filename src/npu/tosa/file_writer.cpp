#include "npu/tosa/encoding.h"
#include "npu/tosa/file.h"
#include "support/dtype/element.h"
#include "support/integer.h"

#include <set>

namespace sartor::tosa {
namespace {

namespace fb = flatbuffers;
using Bytes = fb::Offset<fb::Vector<uint8_t>>;

constexpr int64_t data_alignment = 8;
/// A FlatBuffer is limited to 2 GB. Data beyond this size is stored after the FlatBuffer.
constexpr int64_t max_inner_data = int64_t{15} << 27;

class Writer {
public:
  /// `outer_start` is where the data behind the FlatBuffer starts.
  Writer(const Module &module, int64_t outer_start) : module_(module), outer_end_(outer_start) {
    for (size_t i = 0; i < module.main.inputs.size(); ++i)
      names_[module.main.inputs[i]] = fresh_name(module.input_names[i]);
    for (size_t i = 0; i < module.main.outputs.size(); ++i)
      names_[module.main.outputs[i]] = fresh_name(module.output_names[i]);
    regions_.emplace_back();
    fb::Offset<stored::Region> main = write_region(module.main, "main");
    regions_[0] = main;
    auto version = stored::CreateVersion(builder_, 1, 0, 0, false);
    stored::FinishFileBuffer(builder_, stored::CreateFileDirect(builder_, version, &regions_));
  }

  int64_t inner_size() const { return round_up(int64_t{builder_.GetSize()}, data_alignment); }
  bool has_outer_data() const { return !outer_.empty(); }

  Array bytes() const {
    Array file = Array::zeros(DType::uint8, {has_outer_data() ? outer_end_ : inner_size()});
    std::memcpy(file.bytes(), builder_.GetBufferPointer(), builder_.GetSize());
    for (const auto &[offset, data] : outer_)
      std::memcpy(file.bytes() + offset, data.bytes(), data.size());
    return file;
  }

private:
  struct BlockParts {
    std::vector<fb::Offset<stored::Operator>> operators;
    std::vector<fb::Offset<stored::Tensor>> tensors;
    std::vector<fb::Offset<stored::Shape>> shapes;
    /// Each block has constants and variables of its own, under names of its own.
    std::map<ValueId, std::string> constants;
    std::map<std::string, std::string> variables;
  };

  std::string fresh_name(const std::string &wanted) {
    std::string name = wanted;
    while (name.empty() || !taken_.insert(name).second) name = message(wanted, "_", ++renamed_);
    return name;
  }

  static std::vector<int32_t> narrowed(const Ints &numbers) {
    for (int64_t number : numbers)
      if (!std::in_range<int32_t>(number))
        fail("a .tosa file holds sizes and attributes of 32 bits, got ", number);
    return {numbers.begin(), numbers.end()};
  }

  Bytes write_bytes(std::string_view bytes, int64_t padding = data_alignment) {
    uint8_t *start = nullptr;
    size_t size = round_up(bytes.size(), padding);
    builder_.ForceVectorAlignment(size, 1, data_alignment);
    Bytes vector = builder_.CreateUninitializedVector(size, &start);
    std::fill(std::ranges::copy(bytes, start).out, start + size, 0);
    return vector;
  }

  void declare(BlockParts &block, const std::string &name, const Value &value,
               const std::string *variable = nullptr) {
    Array data = value.data ? encode_elements(*value.data) : Array();
    bool is_outer =
        builder_.GetSize() + data.size() > max_inner_data && !value.is_shape && value.data;
    Bytes inner = write_bytes(is_outer ? "" : bytes_of(data));
    auto text = builder_.CreateSharedString(name);
    if (value.is_shape)
      return block.shapes.push_back(stored::CreateShape(builder_, text, value.shape[0], inner));
    auto shape = builder_.CreateVector(narrowed(value.shape));
    auto variable_name = builder_.CreateSharedString(variable ? *variable : "");
    block.tensors.push_back(stored::CreateTensor(
        builder_, text, shape, encode_type(value.dtype), inner, variable != nullptr, false,
        variable_name, is_outer ? outer_end_ : 0, is_outer ? data.size() : 0));
    if (!is_outer) return;
    outer_.emplace_back(outer_end_, data);
    outer_end_ += round_up(data.size(), data_alignment);
  }

  std::vector<std::string> define(BlockParts &block, const ValueIds &ids) {
    std::vector<std::string> names;
    for (ValueId id : ids) {
      if (!names_.contains(id)) names_[id] = fresh_name(message("t", id));
      declare(block, names.emplace_back(names_[id]), module_[id]);
    }
    return names;
  }

  std::vector<std::string> use(BlockParts &block, const ValueIds &ids) {
    std::vector<std::string> names;
    for (ValueId id : ids) {
      if (module_[id].data && !block.constants.contains(id)) {
        const std::string &name = block.constants[id] = fresh_name(message("c", id));
        declare(block, name, module_[id]);
        add_operator(block, {module_[id].is_shape ? Code::const_shape : Code::constant, {}, {}}, {},
                     {name});
      }
      names.push_back(module_[id].data ? block.constants[id] : names_.at(id));
    }
    return names;
  }

  std::string variable_tensor(BlockParts &block, const std::string &name) {
    if (!block.variables.contains(name))
      declare(block, block.variables[name] = fresh_name("variable"), module_.variables.at(name),
              &name);
    return block.variables[name];
  }

  fb::Offset<void> write_attributes(const Operator &op) {
    // Vectors and other regions must be finished before the table starts.
    std::map<fb::voffset_t, fb::Offset<void>> parts;
    for (size_t i = 0; i < op.bodies.size(); ++i) {
      std::string name = fresh_name(message("body", regions_.size()));
      fb::Offset<stored::Region> region = write_region(op.bodies[i], name);
      regions_.push_back(region);
      parts[fb::FieldIndexToOffset(i)] = builder_.CreateSharedString(name).Union();
    }
    std::map<fb::voffset_t, int32_t> words;
    std::map<fb::voffset_t, uint8_t> flags;
    for_each_attribute(op, [&]<typename T>(std::string_view name, const T &value) {
      std::optional slot = attribute_slot(op.code, name);
      if (!slot) return;
      if constexpr (std::is_same_v<T, Ints>)
        parts[*slot] = builder_.CreateVector(narrowed(value)).Union();
      else if constexpr (std::is_same_v<T, std::string>)
        parts[*slot] = name.ends_with("name") ? builder_.CreateString(value).Union()
                                              : write_bytes(value, 1).Union();
      else if constexpr (std::is_same_v<T, double>)
        parts[*slot] =
            write_bytes(bytes_of(scalar_array(module_[op.inputs[0]].dtype, value))).Union();
      else if constexpr (std::is_same_v<T, DType>)
        words[*slot] = static_cast<int32_t>(encode_type(value));
      else if constexpr (std::is_same_v<T, bool>)
        flags[*slot] = value;
      else
        words[*slot] = static_cast<int32_t>(value);
    });
    fb::uoffset_t start = builder_.StartTable();
    for (auto [slot, part] : parts) builder_.AddOffset(slot, part);
    for (auto [slot, word] : words) builder_.AddElement<int32_t>(slot, word, 0);
    for (auto [slot, flag] : flags) builder_.AddElement<uint8_t>(slot, flag, 0);
    return builder_.EndTable(start);
  }

  auto write_names(const std::vector<std::string> &names) {
    std::vector<fb::Offset<fb::String>> texts;
    texts.reserve(names.size());
    for (const std::string &name : names) texts.push_back(builder_.CreateSharedString(name));
    return builder_.CreateVector(texts);
  }

  void add_operator(BlockParts &block, const Operator &op, const std::vector<std::string> &inputs,
                    const std::vector<std::string> &outputs) {
    fb::Offset<void> attributes = write_attributes(op);
    auto used = write_names(inputs);
    auto given = write_names(outputs);
    auto location =
        stored::CreateLocation(builder_, builder_.CreateSharedString(location_text(op.source_loc)));
    // The reference model identifies a variable by its tensor, and has no variable operators.
    Code code = def_of(op.code).extension == "variable" ? Code::identity : op.code;
    block.operators.push_back(stored::CreateOperator(builder_, static_cast<uint32_t>(code),
                                                     static_cast<stored::Attribute>(op.code),
                                                     attributes, used, given, location));
  }

  /// Other tools read the text as a location of MLIR.
  static std::string location_text(const std::string &source_loc) {
    if (source_loc.empty()) return "loc(unknown)";
    std::string text = "loc(\"";
    for (char c : source_loc) text += c == '"' ? '\'' : c == '\\' || c < ' ' ? '_' : c;
    return text + "\")";
  }

  fb::Offset<stored::Region> write_region(const Body &body, const std::string &name) {
    BlockParts block;
    if (&body == &module_.main)
      for (const auto &[variable, value] : module_.variables) variable_tensor(block, variable);
    std::vector<std::string> inputs = define(block, body.inputs);
    for (const Operator &op : body.operators) {
      std::vector<std::string> used = use(block, op.inputs), given = define(block, op.outputs);
      if (op.code == Code::variable_read) used = {variable_tensor(block, op.attributes.name)};
      if (op.code == Code::variable_write) given = {variable_tensor(block, op.attributes.name)};
      add_operator(block, op, used, given);
    }
    auto text = builder_.CreateSharedString(name);
    auto given = write_names(use(block, body.outputs));
    auto taken = write_names(inputs);
    auto operators = builder_.CreateVector(block.operators);
    auto tensors = builder_.CreateVector(block.tensors);
    auto shapes = builder_.CreateVector(block.shapes);
    std::vector blocks{
        stored::CreateBlock(builder_, text, operators, tensors, taken, given, shapes)};
    return stored::CreateRegion(builder_, text, builder_.CreateVector(blocks));
  }

  const Module &module_;
  fb::FlatBufferBuilder builder_;
  std::vector<fb::Offset<stored::Region>> regions_;
  std::map<ValueId, std::string> names_;
  std::set<std::string> taken_;
  int64_t renamed_ = 0;
  std::vector<std::pair<int64_t, Array>> outer_;
  int64_t outer_end_;
};

} // namespace

Array write_file(const Module &module) {
  Module plain = normalized(module);
  int64_t inner_size = 0;
  {
    Writer writer(plain, data_alignment);
    if (!writer.has_outer_data()) return writer.bytes();
    inner_size = writer.inner_size();
  }
  // Only the offsets differ in this second pass, so the size stays the same.
  return Writer(plain, inner_size).bytes();
}

} // namespace sartor::tosa
