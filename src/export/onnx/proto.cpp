#include "export/onnx/proto.h"

#include "support/dtype/bit_stream.h"
#include "support/integer.h"
#include "support/io/atomic_file.h"

#include <ostream>
#include <protozero/pbf_writer.hpp>

namespace sartor::onnx_out {
namespace {

namespace fs = std::filesystem;
using protozero::pbf_writer;

// A protobuf holds 2 GiB at most.
constexpr int64_t max_inner_bytes = int64_t{1536} << 20;
constexpr int64_t min_external_bytes = 1024;
constexpr int64_t external_alignment = 4096;

// The numbers of the fields in onnx.proto.
namespace field {
constexpr int ir_version = 1, producer = 2, producer_version = 3, model_graph = 7, opset_import = 8;
constexpr int opset_version = 2;
constexpr int node = 1, graph_name = 2, initializer = 5, input = 11, output = 12;
constexpr int node_input = 1, node_output = 2, node_name = 3, op_type = 4, attribute = 5, doc = 6;
constexpr int name = 1, real = 2, integer = 3, text = 4, graph = 6, integers = 8, type_proto = 14;
constexpr int attribute_type = 20;
constexpr int dims = 1, data_type = 2, tensor_name = 8, raw_data = 9, external = 13, location = 14;
constexpr int key = 1, value = 2, value_type = 2;
constexpr int tensor_type = 1, sequence_type = 4, optional_type = 9, element = 1, shape = 2;
constexpr int dim = 1, dim_value = 1, dim_param = 2;
} // namespace field

/// By the order of `AttributeValue`'s alternatives.
constexpr std::array attribute_types{2, 1, 3, 7, 13, 5};

int64_t ir_version_for(int64_t opset) {
  return opset <= 22 ? 10 : opset == 23 ? 11 : opset == 24 ? 12 : opset <= 27 ? 13 : 14;
}

/// In a subgraph, a symbol would claim that a size stays the same in every iteration.
void write_type(pbf_writer type, const TensorType &known, bool names_sizes) {
  TensorType held = known;
  if (known.is_optional()) {
    held.container = known.is_list() ? Container::list : Container::tensor;
    pbf_writer optional(type, field::optional_type);
    return write_type({optional, field::element}, held, names_sizes);
  }
  if (known.is_list()) {
    held.container = Container::tensor;
    pbf_writer sequence(type, field::sequence_type);
    return write_type({sequence, field::element}, held, names_sizes);
  }
  pbf_writer tensor(type, field::tensor_type);
  tensor.add_int32(field::element, static_cast<int32_t>(known.dtype));
  if (!known.is_ranked()) return;
  // protozero drops an empty nested message, but these messages are meaningful when empty.
  std::string shape;
  for (const Dim &size : known.shape) {
    std::string entry;
    if (size.is_constant() && size != varying_size)
      pbf_writer(entry).add_int64(field::dim_value, size.value());
    if (!size.is_constant() && names_sizes)
      pbf_writer(entry).add_string(field::dim_param,
                                   size.symbol().empty() ? size.str() : size.symbol());
    pbf_writer(shape).add_message(field::dim, entry);
  }
  tensor.add_message(field::shape, shape);
}

class Encoder {
public:
  Encoder(const ModelProto &model, std::string external_name)
      : model_(model), external_name_(std::move(external_name)) {}

  std::string encode(std::ostream *external) {
    external_ = external;
    std::string bytes;
    pbf_writer model(bytes);
    model.add_int64(field::ir_version, ir_version_for(model_.opset));
    model.add_string(field::producer, "sartor");
    model.add_string(field::producer_version, SARTOR_VERSION);
    write_graph({model, field::model_graph}, model_.graph, true);
    pbf_writer(model, field::opset_import).add_int64(field::opset_version, model_.opset);
    return bytes;
  }

private:
  const std::string &final_name(const std::string &name) const {
    auto entry = model_.renamed.find(name);
    return entry == model_.renamed.end() ? name : entry->second;
  }

  void write_graph(pbf_writer writer, const GraphProto &graph, bool is_main) {
    for (const NodeProto &node : graph.nodes) write_node({writer, field::node}, node);
    writer.add_string(field::graph_name, is_main ? "main" : "body");
    for (const auto &[name, array] : graph.initializers)
      write_tensor({writer, field::initializer}, name, array);
    for (auto [number, ports] :
         {std::pair{field::input, &graph.inputs}, {field::output, &graph.outputs}})
      for (const Port &port : *ports) {
        pbf_writer info(writer, number);
        info.add_string(field::name, port.name);
        write_type({info, field::value_type}, port.type, is_main);
      }
  }

  void write_node(pbf_writer writer, const NodeProto &node) {
    for (const std::string &name : node.inputs)
      writer.add_string(field::node_input, final_name(name));
    for (const std::string &name : node.outputs)
      writer.add_string(field::node_output, final_name(name));
    writer.add_string(field::node_name, node.outputs.at(0));
    writer.add_string(field::op_type, node.type);
    for (const auto &[name, value] : node.attributes)
      write_attribute({writer, field::attribute}, name, value);
    if (!node.source_loc.empty()) writer.add_string(field::doc, node.source_loc);
  }

  void write_attribute(pbf_writer writer, const std::string &name, const AttributeValue &value) {
    writer.add_string(field::name, name);
    if (const auto *integer = std::get_if<int64_t>(&value))
      writer.add_int64(field::integer, *integer);
    else if (const auto *real = std::get_if<float>(&value))
      writer.add_float(field::real, *real);
    else if (const auto *text = std::get_if<std::string>(&value))
      writer.add_string(field::text, *text);
    else if (const auto *integers = std::get_if<Ints>(&value))
      for (int64_t entry : *integers) writer.add_int64(field::integers, entry);
    else if (const auto *type = std::get_if<TensorType>(&value))
      write_type({writer, field::type_proto}, *type, false);
    else
      write_graph({writer, field::graph}, *std::get<std::shared_ptr<const GraphProto>>(value),
                  false);
    writer.add_int32(field::attribute_type, attribute_types.at(value.index()));
  }

  void write_tensor(pbf_writer writer, const std::string &name, const Array &array) {
    for (int64_t size : array.shape()) writer.add_int64(field::dims, size);
    writer.add_int32(field::data_type, static_cast<int32_t>(array.dtype()));
    writer.add_string(field::tensor_name, name);
    int bits = dtype_bits(array.dtype());
    Array stored = bits < 8 ? packed_stream(array, bits) : array;
    std::string_view bytes = bytes_of(stored);
    if (!external_ || std::ssize(bytes) < min_external_bytes)
      return writer.add_bytes(field::raw_data, bytes.data(), bytes.size());

    int64_t offset = round_up(external_size_, external_alignment);
    *external_ << std::string(offset - external_size_, '\0') << bytes;
    external_size_ = offset + std::ssize(bytes);
    for (const auto &[key, value] : {std::pair{"location", external_name_},
                                     {"offset", to_text(offset)},
                                     {"length", to_text(bytes.size())}}) {
      pbf_writer entry(writer, field::external);
      entry.add_string(field::key, key);
      entry.add_string(field::value, value);
    }
    writer.add_int32(field::location, 1);
  }

  const ModelProto &model_;
  std::string external_name_;
  std::ostream *external_ = nullptr;
  int64_t external_size_ = 0;
};

} // namespace

std::vector<fs::path> write_model(const ModelProto &model, const fs::path &path) {
  int64_t weight_bytes = 0;
  for (const auto &[name, array] : model.graph.initializers) weight_bytes += array.byte_size();
  fs::path data_path = path.string() + ".data";
  Encoder encoder(model, data_path.filename());
  AtomicFile output(path);
  if (weight_bytes <= max_inner_bytes) {
    output.write(encoder.encode(nullptr)).commit();
    return {path};
  }
  if (is_stream(path))
    fail("expected a file for a model whose weights need another beside it, got the stream ",
         path.string());
  AtomicFile data(data_path);
  data.write([&](std::ostream &file) { output.write(encoder.encode(&file)); }).commit();
  output.commit();
  return {path, data_path};
}

} // namespace sartor::onnx_out
