// A saved graph: MLIR text, and its weights in a file beside it. See docs/formats.md.
#include "export/saved/details.h"
#include "export/saved/weight_file.h"
#include "export/writers.h"
#include "graph/saved_text.h"
#include "support/io/archives/safetensors.h"
#include "support/io/file_kind.h"
#include "support/io/model_reads.h"
#include "support/message.h"

#include <charconv>

namespace sartor {
namespace {

namespace fs = std::filesystem;

/// Version 2 adds weights that are bit streams. A graph without any is written as version 1.
constexpr int64_t format_version = 2;
/// The version is in a comment, so that it can be read even if a later release's text does not
/// parse.
constexpr std::string_view version_line = "// Sartor graph, format version ";

fs::path weights_beside(fs::path path) { return path.replace_extension(".safetensors"); }

void expect_known_version(std::string_view text) {
  std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  int64_t version = 0;
  if (line.starts_with(version_line))
    std::from_chars(line.begin() + version_line.size(), line.end(), version);
  if (version < 1)
    fail("expected a saved graph, which starts with \"", version_line, 1, "\", got ",
         quote(line.substr(0, 60)));
  if (version > format_version)
    fail("the saved graph is newer than this release of Sartor: expected format version ",
         format_version, " at most, got ", version);
}

std::string fact(const SavedFacts &facts, const std::string &name) {
  if (!facts.contains(name)) fail("expected the attribute ", name, " on the function, got none");
  return facts.at(name);
}

/// The file that has the graph's own name, or else the one that it was saved with.
fs::path find_weights(const fs::path &graph, const fs::path &saved_name) {
  if (graph.empty()) fail("expected the graph as a path, to find its weights beside it, got bytes");
  bool is_plain = saved_name == saved_name.filename() && !saved_name.empty();
  return !is_plain || exists_beside(graph, weights_beside(graph).filename())
             ? weights_beside(graph)
             : graph.parent_path() / saved_name;
}

FindWeight open_weights(const SavedFacts &facts, const fs::path &graph) {
  fs::path path = find_weights(graph, fact(facts, "weights"));
  std::string stated = fact(facts, "weights_checksum");
  auto weights = in_context(path.string(), [&] {
    NamedArrays arrays = parse_safetensors(map_sibling(graph, path.filename()));
    if (std::string actual = checksum_of(arrays); actual != stated)
      fail("the weights are damaged, or are another graph's: expected the checksum ", quote(stated),
           ", got ", quote(actual));
    return std::map<std::string, Array>(arrays.begin(), arrays.end());
  });
  return [weights = std::move(weights)](const std::string &key, DType dtype) {
    return stored_weight(weights, key, dtype);
  };
}

} // namespace

WrittenFiles write_saved_graph(const Graph &graph, const fs::path &path) {
  fs::path weights_path = weights_beside(path);
  if (weights_path == path) fail("expected a .mlir file to write, got ", path.string());
  if (is_stream(path))
    fail("expected a file for a saved graph, whose weights go beside it, got the stream ",
         path.string());
  AtomicFile text(path), weights_output(weights_path);
  WeightFile::expect_replaceable(weights_path);
  WeightFile weights(names_of(graph));
  auto store = [&](const Array &array, const Tensor &tensor) {
    return weights.add_packed(array, tensor);
  };
  auto facts = [&] {
    SavedFacts all{{"weights", weights_path.filename()}, {"weights_checksum", weights.checksum()}};
    if (std::optional<std::string> details = details_text(graph)) all["details"] = *details;
    return all;
  };
  std::string ops = print_saved(graph, store, facts);
  text.write(message(version_line, weights.has_bit_streams() ? format_version : 1, '\n', ops));
  weights.write(weights_output);
  weights_output.commit();
  text.commit();
  return {path, weights_path};
}

Graph read_saved_graph(std::string_view text, const fs::path &path) {
  expect_known_version(trimmed_text(text));
  auto [graph, facts] = parse_saved(without_byte_order_mark(text), [&](const SavedFacts &found) {
    return open_weights(found, path);
  });
  if (facts.contains("details")) read_details_text(facts.at("details"), graph);
  return graph;
}

} // namespace sartor
