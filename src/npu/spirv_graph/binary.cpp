#include "npu/spirv_graph/binary.h"

#include "support/dtype/element.h"
#include "support/message.h"

namespace sartor::spirv {
namespace {

namespace capability {
constexpr uint32_t shader = 1, float16 = 9, int64 = 11, int16 = 22, int8 = 39, tensors = 4174,
                   graph = 4191, float8 = 4212, bfloat16 = 5116, vulkan_memory_model = 5345;
} // namespace capability

namespace encoding {
constexpr uint32_t bfloat16 = 0, float8_e4m3 = 4214, float8_e5m2 = 4215;
} // namespace encoding

constexpr uint32_t magic_number = 0x07230203, version_1_6 = 0x00010600;
constexpr uint32_t logical_addressing = 0, vulkan_memory = 3;

} // namespace

DType held_type(DType dtype) {
  return dtype == DType::int4 ? DType::int8 : dtype == DType::int48 ? DType::int64 : dtype;
}

Words literal(std::string_view text) {
  text = text.substr(0, text.find('\0'));
  Words words(text.size() / sizeof(uint32_t) + 1);
  std::ranges::copy(text, reinterpret_cast<char *>(words.data()));
  return words;
}

Binary::Binary() {
  require(capability::shader);
  require(capability::vulkan_memory_model);
  require(capability::tensors, "SPV_ARM_tensors");
  require(capability::graph, "SPV_ARM_graph");
  add(Section::imports, Opcode::ext_inst_import,
      joined(Words{instruction_set_}, literal("TOSA.001000.1")));
  add(Section::imports, Opcode::memory_model, {logical_addressing, vulkan_memory});
}

void Binary::add(Section section, Opcode opcode, const Words &operands) {
  if (operands.size() >= UINT16_MAX)
    fail("a SPIR-V instruction holds ", UINT16_MAX - 1, " operands, got ", operands.size());
  Words &words = sections_[section];
  words.push_back((operands.size() + 1) << 16 | static_cast<uint32_t>(opcode));
  words.insert(words.end(), operands.begin(), operands.end());
}

void Binary::require(uint32_t capability, std::string_view extension) {
  if (!capabilities_.insert(capability).second) return;
  add(Section::capabilities, Opcode::capability, {capability});
  if (!extension.empty()) add(Section::extensions, Opcode::extension, literal(extension));
}

Id Binary::declared(Opcode opcode, const Words &operands, Id type) {
  auto [entry, is_new] =
      declared_.try_emplace(joined(Words{static_cast<uint32_t>(opcode), type}, operands));
  if (!is_new) return entry->second;
  Id id = entry->second = fresh_id();
  add(Section::globals, opcode, joined(type != 0 ? Words{type, id} : Words{id}, operands));
  return id;
}

Id Binary::element_type(DType dtype) {
  if (dtype == DType::boolean) return declared(Opcode::type_bool, {});
  auto bits = static_cast<uint32_t>(dtype_bits(held_type(dtype)));
  if (is_integer(dtype)) {
    if (bits != 32)
      require(bits == 8 ? capability::int8 : bits == 16 ? capability::int16 : capability::int64);
    // TOSA's integers have no sign of their own, which SPIR-V writes as unsigned.
    return declared(Opcode::type_int, {bits, 0});
  }
  if (bits == 8) {
    require(capability::float8, "SPV_EXT_float8");
    return declared(
        Opcode::type_float,
        {bits, dtype == DType::float8_e5m2 ? encoding::float8_e5m2 : encoding::float8_e4m3});
  }
  if (dtype == DType::bfloat16) {
    require(capability::bfloat16, "SPV_KHR_bfloat16");
    return declared(Opcode::type_float, {bits, encoding::bfloat16});
  }
  if (bits == 16) require(capability::float16);
  return declared(Opcode::type_float, {bits});
}

Id Binary::tensor_type(DType dtype, const Ints &shape) {
  Words sizes;
  for (int64_t size : shape.empty() ? Ints{1} : shape) {
    if (size > INT32_MAX) fail("a SPIR-V graph holds sizes of 32 bits, got ", size);
    sizes.push_back(number(size));
  }
  Id rank = number(std::ssize(sizes));
  Id list = declared(Opcode::type_array, {element_type(DType::int32), rank});
  return declared(Opcode::type_tensor,
                  {element_type(dtype), rank, declared(Opcode::constant_composite, sizes, list)});
}

Id Binary::scalar(const Array &array, int64_t index) {
  DType dtype = array.dtype();
  uint64_t code = get_code(array, index);
  if (dtype == DType::boolean)
    return declared(code != 0 ? Opcode::constant_true : Opcode::constant_false, {},
                    element_type(dtype));
  if (dtype == DType::int4) code = static_cast<uint8_t>(get_element<int8_t>(array, index));
  Words words{static_cast<uint32_t>(code), static_cast<uint32_t>(code >> 32)};
  words.resize(dtype_size(dtype) == 8 ? 2 : 1);
  return declared(Opcode::constant, words, element_type(dtype));
}

Id Binary::vector(const Array &array) {
  Words elements;
  for (int64_t i = 0; i < array.size(); ++i) elements.push_back(scalar(array, i));
  return declared(Opcode::constant_composite, elements, tensor_type(array.dtype(), {array.size()}));
}

std::string Binary::bytes() const {
  Words words{magic_number, version_1_6, 0, next_id_, 0};
  for (const auto &[section, part] : sections_) words.insert(words.end(), part.begin(), part.end());
  return {reinterpret_cast<const char *>(words.data()), words.size() * sizeof(uint32_t)};
}

} // namespace sartor::spirv
