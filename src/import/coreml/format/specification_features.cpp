// The messages of FeatureTypes.proto, and the descriptions that hold them.
#include "import/coreml/format/specification.h"

namespace sartor::coreml {
namespace {

// Arrays and images have these fields for their flexible sizes.
constexpr uint32_t listed_sizes = 21, ranged_sizes = 31;

/// Fields 1 and 2 of each entry: the minimum and maximum of a range, or a width and a height.
std::vector<std::pair<int64_t, int64_t>> read_pairs(std::string_view bytes) {
  std::vector<std::pair<int64_t, int64_t>> pairs;
  for (Field entry(bytes); entry.next();) {
    auto &[first, second] = pairs.emplace_back(0, 0);
    for (Field field(entry.bytes()); field.next();)
      (field.number() == 1 ? first : second) = field.integer();
  }
  return pairs;
}

std::vector<Ints> read_shapes(std::string_view bytes) {
  std::vector<Ints> shapes;
  for (Field entry(bytes); entry.next();) {
    shapes.emplace_back();
    for (Field field(entry.bytes()); field.next();) field.append(shapes.back());
  }
  return shapes;
}

std::optional<DType> array_type(int64_t number) {
  static const std::map<int64_t, DType> types{{0x10010, DType::float16},
                                              {0x10020, DType::float32},
                                              {0x10040, DType::float64},
                                              {0x20008, DType::int8},
                                              {0x20020, DType::int32}};
  return types.contains(number) ? std::optional(types.at(number)) : std::nullopt;
}

/// Gives the default value.
double read_array(std::string_view bytes, Feature &feature) {
  double fallback = 0;
  for (Field field(bytes); field.next();) {
    switch (field.number()) {
    case 1: field.append(feature.usual_shape); break;
    case 2: feature.dtype = array_type(field.integer()); break;
    case listed_sizes: feature.shapes = read_shapes(field.bytes()); break;
    case ranged_sizes: feature.ranges = read_pairs(field.bytes()); break;
    case 41: fallback = static_cast<double>(field.integer()); break;
    case 51: fallback = field.real(); break;
    case 61: fallback = field.wide_real(); break;
    default: break;
    }
  }
  return fallback;
}

std::string colors_of(int64_t space) {
  if (space == 10 || space == 40) return "grayscale";
  if (space != 20 && space != 30)
    fail("expected an image in grayscale, RGB or BGR, got the color space ", space);
  return space == 20 ? "RGB" : "BGR";
}

void read_image(std::string_view bytes, Feature &feature) {
  int64_t width = 0, height = 0, space = 0;
  std::vector<std::pair<int64_t, int64_t>> sizes, ranges;
  for (Field field(bytes); field.next();) {
    switch (field.number()) {
    case 1: width = field.integer(); break;
    case 2: height = field.integer(); break;
    case 3: space = field.integer(); break;
    case listed_sizes: sizes = read_pairs(field.bytes()); break;
    case ranged_sizes: ranges = read_pairs(field.bytes()); break;
    default: break;
    }
  }
  feature.image = colors_of(space);
  int64_t channels = feature.image == "grayscale" ? 1 : 3;
  feature.usual_shape = {1, channels, height, width};
  for (auto [across, down] : sizes) feature.shapes.push_back({1, channels, down, across});
  if (ranges.size() == 2) feature.ranges = {{1, 1}, {channels, channels}, ranges[1], ranges[0]};
}

Feature read_feature(std::string_view bytes) {
  constexpr uint32_t image = 4, array = 5, is_optional = 1000;
  Feature feature;
  for (Field field(bytes); field.next();) {
    if (field.number() == 1) feature.name = field.text();
    if (field.number() != 3) continue;
    double fallback = 0;
    bool has_fallback = false;
    for (Field type(field.bytes()); type.next();) {
      if (type.number() == image) read_image(type.bytes(), feature);
      if (type.number() == array) fallback = read_array(type.bytes(), feature);
      if (type.number() == is_optional) has_fallback = type.integer() != 0;
    }
    if (has_fallback) feature.fallback = fallback;
  }
  return feature;
}

/// The two kinds of description number their fields differently.
void read_features(std::string_view bytes, uint32_t input, uint32_t output, Function &function) {
  for (Field field(bytes); field.next();) {
    if (field.number() == input) function.inputs.push_back(read_feature(field.bytes()));
    if (field.number() == output) function.outputs.push_back(read_feature(field.bytes()));
  }
}

void read_function_description(std::string_view bytes, Program &program) {
  std::string name;
  for (Field field(bytes); field.next();)
    if (field.number() == 1) name = field.text();
  auto function = std::ranges::find(program.functions, name, &Function::name);
  if (function == program.functions.end())
    fail("expected the function ", quote(name), " that the model describes, got none");
  read_features(bytes, 2, 3, *function);
}

} // namespace

void read_description(std::string_view description, Program &program) {
  for (Field field(description); field.next();) {
    if (field.number() == 20) read_function_description(field.bytes(), program);
    if (field.number() == 21) program.default_function = field.text();
  }
  auto main = std::ranges::find(program.functions, "main", &Function::name);
  if (main != program.functions.end() && main->inputs.empty())
    read_features(description, 1, 10, *main);
}

} // namespace sartor::coreml
