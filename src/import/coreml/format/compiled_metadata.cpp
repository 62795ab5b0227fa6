#include "import/coreml/format/compiled.h"
#include "import/coreml/format/json.h"

namespace sartor::coreml {
namespace {

/// Unlike `Json::value`, this copies nothing: a copy recurses as deep as the file nests.
const Json &list_at(const Json &object, const char *key) {
  static const Json none = Json::array();
  return object.contains(key) ? object.at(key) : none;
}

std::string text_at(const Json &object, const char *key) { return object.value(key, ""); }

void read_features(const Json &schema, std::vector<Feature> &features) {
  std::vector<Feature> ordered;
  for (const Json &entry : schema) {
    Feature &feature = ordered.emplace_back(feature_named(features, text_at(entry, "name")));
    std::string colors = text_at(entry, "colorspace");
    feature.image = colors.starts_with("Grayscale") ? "grayscale" : colors;
    if (text_at(entry, "dataType") == "Double") feature.dtype = DType::float64;
  }
  for (const Feature &feature : features)
    if (std::ranges::find(ordered, feature.name, &Feature::name) == ordered.end())
      ordered.push_back(feature);
  features = ordered;
}

Value labels_from(const Json &labels) {
  bool are_texts = labels.at(0).is_string();
  Value value{{Type::Kind::tensor, &element_type(are_texts ? "string" : "int64"),
               Ints{std::ssize(labels)}}};
  if (are_texts)
    value.texts = labels.get<std::vector<std::string>>();
  else
    value.numbers = Array::from(labels.get<Ints>());
  return value;
}

/// Apple's compiler removes the `classify` op, so that the program returns that op's operand.
void restore_classifier(const Json &schema, const Json &labels, Block &body) {
  std::vector<std::string> described;
  TypedName label, probabilities;
  for (const Json &entry : schema) {
    std::string type = text_at(entry, "type");
    described.push_back(text_at(entry, "name"));
    if (type == "String" || type == "Int64") label.name = described.back();
    if (type == "Dictionary") probabilities.name = described.back();
  }
  if (label.name.empty() || body.outputs.empty() || contains(body.outputs, label.name)) return;
  auto scores = std::ranges::find_if(
      body.outputs, [&](const std::string &name) { return !contains(described, name); });
  std::string source = scores == body.outputs.end() ? body.outputs.back() : *scores;
  if (probabilities.name.empty()) probabilities.name = label.name + "_probs";
  if (scores != body.outputs.end() || source == probabilities.name)
    std::erase(body.outputs, source);
  body.operations.push_back({"classify",
                             {{"probabilities", {source}}, {"classes", {labels_from(labels)}}},
                             {},
                             {label, probabilities}});
  body.outputs = joined(body.outputs, std::array{label.name, probabilities.name});
}

void describe_function(const Json &description, const Json &labels, Function &function) {
  read_features(list_at(description, "inputSchema"), function.inputs);
  read_features(list_at(description, "outputSchema"), function.outputs);
  if (!labels.empty())
    restore_classifier(list_at(description, "outputSchema"), labels, function.body);
}

} // namespace

void read_metadata(std::string_view json, Program &program) {
  read_json(json, [&](const Json &all) {
    const Json &model = all.at(0);
    const Json &listed = list_at(model, "functions");
    program.default_function = text_at(model, "defaultFunctionName");
    for (Function &function : program.functions) {
      auto own = std::find_if(listed.begin(), listed.end(), [&](const Json &entry) {
        return text_at(entry, "name") == function.name;
      });
      if (own != listed.end() || function.name == "main")
        describe_function(own == listed.end() ? model : *own, list_at(model, "classLabels"),
                          function);
    }
  });
}

} // namespace sartor::coreml
