// Writes the files that accompany a graph. Their names are made from the graph's file name and from
// numbers, never from text in the model.
#include "npu/spirv_graph/binary.h"
#include "npu/spirv_graph/graph.h"
#include "support/dtype/element.h"
#include "support/io/atomic_file.h"
#include "support/io/npy.h"
#include "support/message.h"

#include <list>
#include <nlohmann/json.hpp>

namespace sartor::spirv {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

std::string vulkan_format(DType dtype) {
  switch (dtype) {
  case DType::boolean: return "VK_FORMAT_R8_BOOL_ARM";
  case DType::bfloat16: return "VK_FORMAT_R16_SFLOAT_FPENCODING_BFLOAT16_ARM";
  case DType::float8_e4m3fn: return "VK_FORMAT_R8_SFLOAT_FPENCODING_FLOAT8E4M3_ARM";
  case DType::float8_e5m2: return "VK_FORMAT_R8_SFLOAT_FPENCODING_FLOAT8E5M2_ARM";
  default:
    return message("VK_FORMAT_R", dtype_bits(held_type(dtype)),
                   is_float(dtype) ? "_SFLOAT" : "_SINT");
  }
}

Json resource(const std::string &uid, DType dtype, const Ints &shape) {
  return {
      {"uid", uid}, {"dims", shape.empty() ? Ints{1} : shape}, {"format", vulkan_format(dtype)}};
}

/// .npy lacks these float types, so the runner takes their raw bits.
Array storable(const Array &array) {
  bool is_known = is_native(array.dtype()) || array.dtype() == DType::float16;
  return is_known ? array : reinterpreted(array, code_type(array.dtype()));
}

} // namespace

std::vector<fs::path> write_graph(const tosa::Module &module, const fs::path &path) {
  GraphModule graph = encode_graph(module);
  fs::path binary = path.extension() == ".spv" ? path : path / "graph.spv";
  if (binary != path) make_folder(path);
  std::string stem = binary.stem();
  std::vector<fs::path> files;
  std::list<AtomicFile> pending;
  auto add_file = [&](const std::string &name, std::string_view content) {
    pending.emplace_back(files.emplace_back(binary.parent_path() / name)).write(content);
    return name;
  };
  Json resources = Json::array(), bindings = Json::array(), constants = Json::array();
  resources.push_back({{"shader",
                        {{"uid", "graph"},
                         {"type", "SPIR-V"},
                         {"src", add_file(binary.filename(), graph.bytes)}}}});
  for (bool is_input : {true, false})
    for (size_t i = 0; tosa::ValueId id : is_input ? module.main.inputs : module.main.outputs) {
      std::string uid = message(is_input ? "input_" : "output_", i++);
      Json tensor = resource(uid, module[id].dtype, module[id].shape);
      tensor["shader_access"] = is_input ? "readonly" : "writeonly";
      tensor[is_input ? "src" : "dst"] = message(stem, ".", uid, ".npy");
      resources.push_back({{"tensor", tensor}});
      bindings.push_back({{"set", 0}, {"id", bindings.size()}, {"resource_ref", uid}});
    }
  for (const Array &array : graph.constants) {
    std::string uid = message("constant_", constants.size());
    Json constant = resource(uid, array.dtype(), array.shape());
    constant["src"] = add_file(message(stem, ".", uid, ".npy"), format_npy(storable(array)));
    resources.push_back({{"graph_constant", constant}});
    constants.push_back(uid);
  }
  Json dispatch{{"graph_ref", "graph"}, {"bindings", bindings}, {"graph_constants", constants}};
  Json scenario{{"resources", resources},
                {"commands", Json::array({{{"dispatch_spirv_graph", dispatch}}})}};
  add_file(stem + ".scenario.json",
           scenario.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
  expect_replaceable(sublist(files, binary == path ? 1 : 0, std::ssize(files)), files.back(),
                     "dispatch_spirv_graph");
  std::vector<fs::path> stale =
      listed_files(files.back(), stem + ".constant_", constants.size(), ".npy");
  for (AtomicFile &output : pending) output.commit();
  for (std::error_code failed; const fs::path &file : stale) fs::remove(file, failed);
  return files;
}

} // namespace sartor::spirv
