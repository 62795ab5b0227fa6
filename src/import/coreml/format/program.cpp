#include "import/coreml/format/program.h"

#include "support/message.h"

#include <array>

namespace sartor::coreml {
namespace {

constexpr auto element_types = std::to_array<ElementType>({
    {"bool", 1, 0, DType::boolean, 8},
    {"string", 2, 0, DType::uint8, 8},
    {"fp16", 10, 1, DType::float16, 16},
    {"fp32", 11, 2, DType::float32, 32},
    {"fp64", 12, 0, DType::float64, 64},
    {"bf16", 13, 5, DType::bfloat16, 16},
    {"int8", 21, 4, DType::int8, 8},
    {"int16", 22, 6, DType::int16, 16},
    {"int32", 23, 14, DType::int32, 32},
    {"int64", 24, 0, DType::int64, 64},
    {"int4", 25, 8, DType::int4, 4},
    {"uint8", 31, 3, DType::uint8, 8},
    {"uint16", 32, 7, DType::uint16, 16},
    {"uint32", 33, 15, DType::uint32, 32},
    {"uint64", 34, 0, DType::uint64, 64},
    {"uint4", 35, 11, DType::uint4, 4},
    {"uint2", 36, 10, DType::uint2, 2},
    {"uint1", 37, 9, DType::uint8, 1},
    {"uint6", 38, 13, DType::uint8, 6},
    {"uint3", 39, 12, DType::uint8, 3},
    {"fp8e4m3fn", 40, 16, DType::float8_e4m3fn, 8},
    {"fp8e5m2", 41, 17, DType::float8_e5m2, 8},
});

[[noreturn]] void refuse_element_type(const std::string &actual) {
  fail("the element type must be one of ",
       join(element_types | std::views::transform(&ElementType::name)), ", got ", actual);
}

} // namespace

const ElementType &element_type(std::string_view name) {
  const auto *found = std::ranges::find(element_types, name, &ElementType::name);
  if (found == element_types.end()) refuse_element_type(quote(name));
  return *found;
}

const ElementType &element_type(int64_t number) {
  const auto *found = std::ranges::find(element_types, number, &ElementType::number);
  if (found == element_types.end()) refuse_element_type(message("Core ML's type ", number));
  return *found;
}

std::string Type::str() const {
  if (!element) return "a tuple or a dictionary";
  std::vector<std::string> sizes;
  for (int64_t size : shape.value_or(Ints())) sizes.push_back(size < 0 ? "?" : to_text(size));
  std::string tensor = message(element->name, shape ? to_text(sizes) : "[*]");
  if (kind == Kind::tensor) return tensor;
  return message(kind == Kind::list ? "list<" : "state<", tensor, ">");
}

int opset_number(std::string_view name) {
  constexpr std::array versions{15, 16, 17, 18, 26};
  for (size_t i = 0; i < versions.size(); ++i)
    if (name == message("CoreML", i + 5) || name == message("ios", versions[i])) return versions[i];
  if (name == "ios19") return versions.back(); // Its name before the release.
  fail("expected an opset from CoreML5 (iOS 15) to CoreML9 (iOS 26), got ", quote(name));
}

Feature &feature_named(std::vector<Feature> &features, const std::string &name) {
  auto found = std::ranges::find(features, name, &Feature::name);
  return found == features.end() ? features.emplace_back(Feature{name}) : *found;
}

const Ints &constant_shape(const Type &type) {
  constexpr size_t max_axes = 32;
  if (!type.element || !type.shape || type.shape->size() > max_axes ||
      contains(*type.shape, unknown_size))
    fail("expected a constant of known shape and ", max_axes, " axes at most, got ", type);
  return *type.shape;
}

} // namespace sartor::coreml
