// From a command's arguments to a program and its inputs.
#include "common/commands.h"

#include "analysis/profile/random_inputs.h"
#include "runtime/exec/images.h"
#include "runtime/state/program_state.h"
#include "support/message.h"

namespace sartor::cli {
namespace {

struct FileArgument {
  std::optional<std::string> name;
  std::string path;
};

/// Names and paths may both contain "=", so split at the first one that is followed by an existing
/// file.
FileArgument split_argument(const std::string &argument) {
  std::error_code ignored;
  size_t first = argument.find('=');
  if (first == std::string::npos || std::filesystem::exists(argument, ignored))
    return {std::nullopt, argument};
  size_t split = first;
  while (split != std::string::npos &&
         !std::filesystem::exists(argument.substr(split + 1), ignored))
    split = argument.find('=', split + 1);
  if (split == std::string::npos) split = first;
  return {argument.substr(0, split), argument.substr(split + 1)};
}

/// The input of that name, or else a tensor of the list NAME for a name such as NAME.0.
Port port_for(const std::vector<Port> &ports, const std::string &name) {
  auto list = std::ranges::find(ports, name.substr(0, name.rfind('.')), &Port::name);
  bool is_input = std::ranges::find(ports, name, &Port::name) != ports.end();
  if (is_input || list == ports.end() || !list->type.is_list()) return find_input(ports, name);
  Port element{name, list->type};
  element.type.container = Container::tensor;
  return element;
}

NamedArrays read_file(const FileArgument &file, const std::vector<Port> &ports,
                      OtherArrayReader other) {
  // A compressed array that the model cannot take is refused before it fills the memory.
  ArrayCheck check = [&](const std::string &stored_name, const Array &unread) {
    Bindings bindings;
    if (Port port = port_for(ports, file.name.value_or(stored_name));
        port.type.rank_kind != RankKind::free)
      bind_input(port, unread, bindings);
  };
  if (file.name) return {{*file.name, load_array(file.path, *file.name, check, other)}};
  NamedArrays arrays = load_arrays(file.path, check, other);
  const Array *unnamed = arrays.find("");
  if (!unnamed) return arrays;
  if (ports.size() != 1 || arrays.size() != 1)
    fail("expected NAME=FILE for a file that does not name its array, got ", quote(file.path));
  return {{ports[0].name, *unnamed}};
}

/// Undoes `flattened`. A list of which no tensor is given is empty.
NamedValues with_lists(const NamedArrays &arrays, const std::vector<Port> &ports) {
  NamedValues values(arrays.begin(), arrays.end());
  for (const Port &port : ports) {
    if (!port.type.is_list() || arrays.find(port.name)) continue;
    std::vector<Array> list;
    for (std::string name; arrays.find(name = message(port.name, ".", list.size()));) {
      list.push_back(arrays.at(name));
      std::erase_if(values, [&](const auto &entry) { return entry.first == name; });
    }
    if (!list.empty() || !port.type.is_optional()) values.emplace_back(port.name, list);
  }
  return values;
}

} // namespace

NamedArrays read_arguments(const std::vector<std::string> &files, const std::vector<Port> &ports,
                           OtherArrayReader other_files) {
  NamedArrays arrays;
  for (const std::string &argument : files)
    for (const auto &[name, array] : read_file(split_argument(argument), ports, other_files)) {
      port_for(ports, name);
      if (arrays.find(name)) fail("expected each input once, got ", quote(name), " again");
      arrays.set(name, array);
    }
  return arrays;
}

NamedValues read_inputs(const std::vector<Port> &ports, const RunArguments &arguments) {
  return with_lists(read_arguments(arguments.inputs, ports, arguments.other_files), ports);
}

std::vector<Port> file_ports(std::vector<Port> ports,
                             const std::function<PortDetails(const std::string &)> &details) {
  for (Port &port : ports)
    if (!details(port.name).image.empty())
      port.type = {DType::uint8, {}, Container::tensor, RankKind::free};
  return ports;
}

NamedValues gather_inputs(const Program &program, const RunArguments &arguments) {
  return gather_inputs(ProgramState::of(program).function(arguments.function).signature, arguments);
}

NamedValues gather_inputs(const Signature &signature, const RunArguments &arguments) {
  std::vector<Port> ports = joined(signature.inputs, signature.default_inputs);
  auto details = [&](const std::string &name) {
    return find_details(signature.details, ports, name);
  };
  std::vector<Port> readable = file_ports(ports, details);
  if (signature.is_relaxable) std::ranges::transform(readable, readable.begin(), max_relaxed);
  NamedValues inputs = with_planar_images(read_inputs(readable, arguments), signature);
  Bindings bindings = checked_sizes(arguments.dims, ports);
  if (arguments.random)
    return analysis::with_random_inputs(std::move(inputs), signature, bindings,
                                        arguments.pinned_dims);
  if (!bindings.empty())
    for (const auto &[name, value] : inputs) bind_input(find_input(ports, name), value, bindings);
  return inputs;
}

NamedArrays flattened(const NamedValues &values) {
  NamedArrays arrays;
  auto add = [&](const std::string &name, const Array &array) {
    if (arrays.find(name)) fail("expected each name once, got ", quote(name), " again");
    arrays.set(name, array);
  };
  for (const auto &[name, value] : values) {
    if (const auto *array = std::get_if<Array>(&value)) add(name, *array);
    const auto *list = std::get_if<std::vector<Array>>(&value);
    for (size_t i = 0; list && i < list->size(); ++i) add(message(name, ".", i), (*list)[i]);
  }
  return arrays;
}

} // namespace sartor::cli
