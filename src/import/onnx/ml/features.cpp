// The ops of ai.onnx.ml that prepare features.
#include "import/onnx/ml/scores.h"

#include "import/common/computed_sizes.h"
#include "support/dtype/element.h"

#include <bit>

namespace sartor::onnx {
namespace {

/// `values` as either one value for all features of `x` or one for each feature. The features are
/// axis 1 of `x`, or its only axis.
Tensor per_feature(Node &n, std::string_view name, const Array &values, const Tensor &x) {
  Tensor list = constant(n.graph, converted(values, x.dtype()));
  if (values.size() == 1) return reshape(list, {});
  n.require({Relation::equal, values.size(), x.dim(x.rank() > 1 ? 1 : 0),
             message("the length of ", name, " ({}) must be 1 or that of the features ({})")});
  if (x.rank() <= 2) return list;
  // ONNX Runtime repeats the list over the flattened elements.
  Dim repeats = element_count(sublist(x.shape(), 2, x.rank()));
  return reshape(tile(list, {repeats}), sublist(x.shape(), 1, x.rank()));
}

Results scaler(Node &n) {
  Tensor x = n.input(0).dtype() == DType::float64 ? n.input(0) : astype(n.input(0), DType::float32);
  auto factor = [&](const std::string &name) {
    return per_feature(n, name, Array::from(n.attribute<Reals>(name)), x);
  };
  Tensor shifted = n.has("offset") ? x - factor("offset") : x;
  return astype(n.has("scale") ? shifted * factor("scale") : shifted, DType::float32);
}

Results normalizer(Node &n) {
  std::string norm = n.text("norm", "MAX");
  expect_choice("norm", norm, {"MAX", "L1", "L2"});
  Tensor x = astype(n.input(0), DType::float32);
  if (norm != "MAX") return lp_normalize(x, -1, norm == "L1" ? 1 : 2);
  // The MAX norm is the largest value, not the largest magnitude.
  Tensor largest = max(x, -1, true);
  return x / where(equal(largest, 0), 1, largest);
}

Results binarizer(Node &n) {
  Tensor x = n.input(0);
  Tensor real = is_float(x.dtype()) ? x : astype(x, DType::float64);
  return astype(greater(real, n.real("threshold", 0)), x.dtype());
}

Results imputer(Node &n) {
  Tensor x = n.input(0);
  double real = n.real("replaced_value_float", 0);
  int64_t integer = n.integer("replaced_value_int64", 0);
  Array reals = Array::from(real_list(n, "imputed_value_floats"));
  Array integers = Array::from(n.list("imputed_value_int64s"));
  if (!is_float(x.dtype())) {
    Tensor imputed = per_feature(n, "imputed_value_int64s", integers, x);
    return where(equal(x, integer), imputed, x);
  }
  Tensor imputed = per_feature(n, "imputed_value_floats", reals, x);
  return where(std::isnan(real) ? isnan(x) : equal(x, real), imputed, x);
}

/// For each element of `x`, the position of the first equal key, or the number of keys where there
/// is none. It is a binary search, since an encoder may have thousands of keys.
template <typename Key>
Tensor search_keys(const Tensor &x, const Array &keys, bool matches_nan) {
  std::map<Key, int64_t> sorted;
  int64_t count = keys.size(), nan_position = count;
  for (int64_t i = 0; i < count; ++i) {
    auto key = get_element<Key>(keys, i);
    if (!std::isnan(static_cast<double>(key)))
      sorted.emplace(key, i);
    else if (matches_nan)
      nan_position = std::min(nan_position, i);
  }
  if (sorted.empty()) sorted.emplace(0, count);
  std::vector<Key> values;
  Ints positions;
  for (const auto &[key, position] : sorted) values.push_back(key), positions.push_back(position);
  // Copies of the last entry fill the tables to a power of two.
  values.resize(std::bit_ceil(sorted.size()), sorted.rbegin()->first);
  positions.resize(values.size(), sorted.rbegin()->second);
  Tensor table = constant(graph_of(x), converted(Array::from(values), x.dtype()));
  Tensor low = broadcast_to(constant(graph_of(x), Array::scalar<int32_t>(0)), x.shape());
  for (int64_t step = std::ssize(values) / 2; step > 0; step /= 2) {
    Tensor middle = low + step;
    low = where(less_equal(take(table, middle, 0), x), middle, low);
  }
  Tensor is_found = equal(take(table, low, 0), x);
  Tensor found = where(is_found, take(Array::from(positions), low, 0), count);
  return nan_position < count ? where(isnan(x), nan_position, found) : found;
}

/// For each element of `x`, the entry of `values` for the first equal key. The last entry is for
/// elements that have none. Integer keys that lie close together index a table directly.
Tensor encode_keys(const Tensor &x, const Array &keys, const Tensor &values, bool matches_nan) {
  constexpr int64_t min_table_entries = 4096, entries_per_key = 16;
  if (is_float(x.dtype())) return take(values, search_keys<double>(x, keys, matches_nan), 0);
  Ints numbers = get_elements<int64_t>(keys);
  int64_t low = numbers.empty() ? 0 : std::ranges::min(numbers);
  int64_t high = numbers.empty() ? 0 : std::ranges::max(numbers);
  if (low == INT64_MIN || high == INT64_MAX ||
      __int128_t{high} - low > min_table_entries + entries_per_key * keys.size())
    return take(values, search_keys<int64_t>(x, keys, false), 0);
  // The first and the last entry are for all that lies outside the keys' range.
  Ints positions(high - low + 3, keys.size());
  for (int64_t i = keys.size(); i-- > 0;) positions[numbers[i] - low + 1] = i;
  Tensor table = take(values, constant(graph_of(x), Array::from(positions)), 0);
  return take(table, minimum(maximum(astype(x, DType::int64), low - 1), high + 1) - (low - 1), 0);
}

Results one_hot_encoder(Node &n) {
  Array categories = Array::from(n.attribute<Ints>("cats_int64s"));
  Tensor numbers = constant(n.graph, Array::from(axis_range(0, categories.size() + 1)));
  Tensor positions = encode_keys(astype(n.input(0), DType::int64), categories, numbers, false);
  if (!n.flag("zeros", true)) {
    Tensor unknown = sum(astype(equal(positions, categories.size()), DType::int64));
    n.require({Relation::equal, n.sizes_of(unknown)[0], 0,
               "the values that are no category ({}) must number {}, since `zeros` is 0"});
  }
  return one_hot(positions, categories.size());
}

/// The attribute `role` in whichever of its forms the node has.
Array encoder_list(Node &n, const std::string &role) {
  if (n.has(role + "_tensor")) {
    auto list = n.attribute<Array>(role + "_tensor");
    return list.reshaped({list.size()});
  }
  Ints integers = n.list(role + "_int64s");
  Reals reals = real_list(n, role + "_floats");
  return reals.empty() ? Array::from(integers) : converted(Array::from(reals), DType::float32);
}

template <bool matches_nan>
Results label_encoder(Node &n) {
  Tensor x = n.input(0);
  Array keys = encoder_list(n, "keys"), values = encoder_list(n, "values");
  if (keys.dtype() != x.dtype()) fail("the input must hold ", keys.dtype(), ", got ", x.type());
  if (keys.size() != values.size())
    fail("expected a value for each of ", keys.size(), " keys, got ", values.size());
  n.ignore("default_string");
  Array real = Array::scalar(n.real("default_float", -0.0));
  Array integer = Array::scalar(n.integer("default_int64", -1));
  Array fallback = n.has("default_tensor")    ? n.attribute<Array>("default_tensor")
                   : is_float(values.dtype()) ? real
                                              : integer;
  Tensor listed = constant(n.graph, values);
  Tensor last = constant(n.graph, converted(fallback, values.dtype()).reshaped({1}));
  return encode_keys(x, keys, concatenate({listed, last}, 0), matches_nan);
}

Results array_feature_extractor(Node &n) {
  Tensor x = n.input(0).rank() == 1 ? expand_dims(n.input(0), 0) : n.input(0);
  return take(x, flatten(n.input(1)), -1);
}

/// Each input is cut or padded with zeros to its declared number of features.
Results feature_vectorizer(Node &n) {
  auto widths = n.attribute<Ints>("inputdimensions");
  std::vector<Tensor> parts = n.inputs();
  expect_length("inputdimensions", widths, std::ssize(parts));
  for (size_t i = 0; i < parts.size(); ++i) {
    Tensor rows = as_matrix(astype(parts[i], DType::float32), parts[i].rank() > 1 ? 1 : 0);
    parts[i] = pad_ends(rows, 0, {0, 0}, {0, widths[i] - rows.dim(1)}, "constant");
  }
  return concatenate(parts, 1);
}

} // namespace

std::vector<Rule> ml_feature_rules() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", 1, array_feature_extractor},
      {"ai.onnx.ml.Binarizer", 1, binarizer},
      {"ai.onnx.ml.FeatureVectorizer", 1, feature_vectorizer},
      {"ai.onnx.ml.Imputer", 1, imputer},
      {"ai.onnx.ml.LabelEncoder", 1, label_encoder<false>},
      {"ai.onnx.ml.LabelEncoder", 4, label_encoder<true>},
      {"ai.onnx.ml.Normalizer", 1, normalizer},
      {"ai.onnx.ml.OneHotEncoder", 1, one_hot_encoder},
      {"ai.onnx.ml.Scaler", 1, scaler},
  };
}

} // namespace sartor::onnx
