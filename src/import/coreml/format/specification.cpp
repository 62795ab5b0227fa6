#include "import/coreml/format/specification.h"

namespace sartor::coreml {
namespace {

// Field numbers of `Model`. The model itself is in one field numbered `first_kind` or higher, and
// ONNX has no field with so high a number.
constexpr uint32_t version = 1, description = 2, first_kind = 200, ml_program = 502;

std::string kind_name(uint32_t field) {
  if (field <= 202) return "pipeline";
  if (field == 303 || field == 403 || field == 500) return "neural network";
  if (field == 302 || field == 402) return "tree ensemble";
  return message("model of kind ", field);
}

} // namespace

bool is_specification(std::string_view bytes) {
  constexpr int max_fields = 4;
  try {
    Field field(bytes);
    if (!field.next() || (field.number() != version && field.number() != description)) return false;
    for (int i = 0; i < max_fields && field.next(); ++i)
      if (field.number() >= first_kind) return true;
    return false;
  } catch (const protozero::exception &) {
    return false;
  } catch (const Error &) {
    return false;
  }
}

void refuse_kind(std::string_view kind) {
  fail("expected an ML Program, got a Core ML ", kind,
       kind == "pipeline" ? ", an older format that nests several models; load each on its own"
       : kind == "neural network"
           ? R"(, the older format; convert the source again with convert_to="mlprogram")"
           : "");
}

Program read_specification(const SharedBytes &file) {
  try {
    std::string_view described;
    std::optional<std::string_view> functions;
    for (Field field(file.view); field.next();) {
      if (field.number() == description)
        described = field.bytes();
      else if (field.number() == ml_program)
        functions = field.bytes();
      else if (field.number() >= first_kind)
        refuse_kind(kind_name(field.number()));
    }
    if (!functions) fail("expected an ML Program, got ", file.view.size(), " bytes without one");
    Program program{read_functions({*functions, file.owner}), ""};
    read_description(described, program);
    return program;
  } catch (const protozero::exception &error) {
    fail("expected a Core ML model, got ", file.view.size(),
         " bytes that are cut short or no protobuf (", error.what(), ")");
  }
}

} // namespace sartor::coreml
