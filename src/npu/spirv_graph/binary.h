// Collects the instructions of a SPIR-V module, and declares each type and constant once.
#pragma once

#include "support/shape/shape.h"

#include <set>

namespace sartor::spirv {

using Id = uint32_t;
using Words = std::vector<uint32_t>;

enum class Opcode : uint16_t {
  name = 5,
  extension = 10,
  ext_inst_import = 11,
  ext_inst = 12,
  memory_model = 14,
  capability = 17,
  type_bool = 20,
  type_int = 21,
  type_float = 22,
  type_array = 28,
  type_struct = 30,
  type_pointer = 32,
  constant_true = 41,
  constant_false = 42,
  constant = 43,
  constant_composite = 44,
  variable = 59,
  decorate = 71,
  composite_extract = 81,
  type_tensor = 4163,
  graph_constant = 4181,
  graph_entry_point = 4182,
  graph = 4183,
  graph_input = 4184,
  graph_set_output = 4185,
  graph_end = 4186,
  type_graph = 4190
};

/// The sections, in the order that SPIR-V requires.
enum class Section : uint8_t {
  capabilities,
  extensions,
  imports,
  names,
  decorations,
  globals,
  graph
};

/// The SPIR-V element type for a TOSA type: int4 becomes int8 and int48 becomes int64, since SPIR-V
/// lacks them.
DType held_type(DType dtype);

/// `text` as a null-terminated SPIR-V string.
Words literal(std::string_view text);

class Binary {
public:
  Binary();

  Id fresh_id() { return next_id_++; }
  void add(Section section, Opcode opcode, const Words &operands);
  /// The id of the imported TOSA extended instruction set.
  Id instruction_set() const { return instruction_set_; }

  /// The id of a type or, if `type` is given, of a constant. It is declared on first use.
  Id declared(Opcode opcode, const Words &operands, Id type = 0);
  Id element_type(DType dtype);
  /// SPIR-V has no tensors of rank 0, so a scalar gets the shape [1].
  Id tensor_type(DType dtype, const Ints &shape);
  /// A constant with the element `index` of `array`.
  Id scalar(const Array &array, int64_t index = 0);
  Id number(int64_t value) { return scalar(Array::scalar(static_cast<int32_t>(value))); }
  /// A constant tensor of rank 1.
  Id vector(const Array &array);

  std::string bytes() const;

private:
  void require(uint32_t capability, std::string_view extension = "");

  std::map<Section, Words> sections_;
  std::map<Words, Id> declared_;
  std::set<uint32_t> capabilities_;
  Id next_id_ = 1;
  Id instruction_set_ = fresh_id();
};

} // namespace sartor::spirv
