#include "runtime/package/package.h"

#include "support/dtype/sparse_array.h"
#include "support/io/stored_array.h"
#include "support/message.h"
#include "support/shape/dim_parser.h"

#include <ostream>

namespace sartor {
namespace {

template <typename T>
using Tables = std::vector<std::unique_ptr<T>>;

class IndexWriter {
public:
  explicit IndexWriter(ContainerWriter &container) : container_(container) {}

  std::string write(const Package &package) {
    stored::IndexT index;
    index.producer = SARTOR_VERSION;
    index.cpus = package.cpus;
    for (const auto &[name, signature, variants] : package.functions) {
      stored::FunctionT &function = add(index.functions);
      function.name = name;
      function.inputs = ports(signature.inputs);
      function.default_inputs = ports(signature.default_inputs);
      function.outputs = ports(signature.outputs);
      function.is_relaxable = signature.is_relaxable;
      for (const auto &[port, details] : signature.details)
        add(function.details) = {{}, port, details.image, details.labels, details.usual_shape};
      for (const Variant &variant : variants) fill(add(function.variants), variant);
    }
    index.variables = arrays(package.variables);
    index.fixed_state = package.fixed_state;
    index.precision = package.precision;
    flatbuffers::FlatBufferBuilder builder;
    builder.Finish(stored::Index::Pack(builder, &index));
    return {reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()};
  }

private:
  template <typename T>
  static T &add(Tables<T> &tables) {
    return *tables.emplace_back(std::make_unique<T>());
  }

  std::unique_ptr<stored::Section> section(std::string_view bytes) {
    return std::make_unique<stored::Section>(container_.add(bytes));
  }

  static Tables<stored::PortT> ports(const std::vector<Port> &given) {
    Tables<stored::PortT> tables;
    for (const Port &port : given) add(tables) = {{}, port.name, port.type.str()};
    return tables;
  }

  Tables<stored::ArrayT> arrays(const auto &named) {
    Tables<stored::ArrayT> tables;
    for (const auto &[name, array] : named) {
      stored::ArrayT &table = add(tables);
      table.name = name;
      table.type = type_of(array).str();
      table.is_sparse = is_mostly_zeros(byte_span(array));
      table.elements = table.is_sparse ? nonzero_runs(array, table) : section(bytes_of(array));
    }
    return tables;
  }

  std::unique_ptr<stored::Section> nonzero_runs(const Array &array, stored::ArrayT &table) {
    std::string runs;
    for_each_nonzero_run(byte_span(array), [&](int64_t offset, int64_t size) {
      table.nonzero.emplace_back(offset, size);
      runs += bytes_of(array).substr(offset, size);
    });
    return std::make_unique<stored::Section>(container_.add_owned(std::move(runs)));
  }

  void fill(stored::VariantT &table, const Variant &variant) {
    const Guards &guards = variant.guards;
    table.overridden = {guards.overridden.begin(), guards.overridden.end()};
    for (const auto &[name, rank] : guards.ranks) add(table.ranks) = {{}, name, rank};
    table.values = arrays(guards.values);
    for (const auto &[size, value] : guards.sizes)
      add(table.sizes) = {{}, to_text(Shape{size}), value};
    table.has_relaxed_inputs = guards.has_relaxed_inputs;
    table.is_lenient = guards.is_lenient;
    for (const auto &[name, value] : guards.guesses) add(table.guesses) = {{}, name, value};
    table.strict_nodes = {guards.strict_nodes.begin(), guards.strict_nodes.end()};
    for (const Executable &executable : variant.executables) {
      stored::ExecutableT &code = add(table.executables);
      code.plan = section(executable.plan.view);
      code.image = section(executable.image.view);
      code.constants = section(executable.constants.view);
      for (const SharedBytes &weight : executable.weights)
        code.weights.push_back(container_.add(weight.view));
    }
  }

  ContainerWriter &container_;
};

std::vector<Port> read_ports(const flatbuffers::Vector<flatbuffers::Offset<stored::Port>> &tables) {
  std::vector<Port> ports;
  for (const stored::Port *port : tables)
    ports.push_back({port->name()->str(), parse_tensor_type(port->type()->string_view())});
  return ports;
}

Signature read_signature(const stored::Function &table) {
  Signature signature{read_ports(*table.inputs()), read_ports(*table.default_inputs()),
                      read_ports(*table.outputs())};
  signature.is_relaxable = table.is_relaxable();
  if (!table.details()) return signature;
  std::vector<Port> ports = joined(signature.inputs, signature.default_inputs, signature.outputs);
  for (const stored::Details *packed : *table.details()) {
    stored::DetailsT details;
    packed->UnPackTo(&details);
    signature.details[details.port] = {details.image, details.labels, details.usual_shape};
    expect_details(find_port(ports, details.port), signature.details[details.port]);
  }
  return signature;
}

Array read_sparse_array(const stored::Array &table, DType dtype, const Ints &shape,
                        std::string_view runs) {
  uint64_t size = stored_size(dtype, shape);
  if (!table.nonzero() && runs.empty()) return read_only_zeros(dtype, shape);
  std::shared_ptr<std::byte> memory = reserve_zeros(static_cast<int64_t>(size));
  for (size_t i = 0; table.nonzero() && i < table.nonzero()->size(); ++i) {
    const stored::Section &run = *table.nonzero()->Get(i);
    if (run.offset() > size || run.size() > std::min<uint64_t>(size - run.offset(), runs.size()))
      fail("the package is damaged: expected a stored range within the ", size, " bytes of ",
           quote(table.name()->str()), ", got ", run.size(), " bytes at ", run.offset());
    std::ranges::transform(runs.substr(0, run.size()), memory.get() + run.offset(), [&](char byte) {
      return static_cast<std::byte>(dtype == DType::boolean ? byte != 0 : byte);
    });
    runs.remove_prefix(run.size());
  }
  if (!runs.empty())
    fail("the package is damaged: expected a range for each stored byte of ",
         quote(table.name()->str()), ", got ", runs.size(), " bytes more");
  return Array::view(dtype, shape, memory.get(), memory);
}

Array read_array(const stored::Array &table, const ContainerReader &container) {
  TensorType type = parse_tensor_type(table.type()->string_view());
  Ints shape = evaluate(type.shape, {});
  SharedBytes elements = container.section(*table.elements());
  if (table.is_sparse()) return read_sparse_array(table, type.dtype, shape, elements.view);
  return stored_array(type.dtype, shape, elements);
}

Executable read_executable(const stored::Executable &table, const ContainerReader &container) {
  Executable executable{container.section(*table.plan()),
                        container.section(*table.image()),
                        container.section(*table.constants()),
                        {}};
  if (table.weights())
    for (const stored::Section *weight : *table.weights())
      executable.weights.push_back(container.section(*weight));
  return executable;
}

Variant read_variant(const stored::Variant &table, const ContainerReader &container) {
  Variant variant;
  Guards &guards = variant.guards;
  for (const flatbuffers::String *name : *table.overridden()) guards.overridden.insert(name->str());
  for (const stored::Fact *rank : *table.ranks())
    guards.ranks[rank->subject()->str()] = rank->value();
  for (const stored::Array *value : *table.values())
    guards.values[value->name()->str()] = read_array(*value, container);
  for (const stored::Fact *fact : *table.sizes())
    for (const Dim &size : parse_shape(fact->subject()->string_view()))
      guards.sizes.emplace_back(size, fact->value());
  guards.has_relaxed_inputs = table.has_relaxed_inputs();
  guards.is_lenient = table.is_lenient();
  if (table.guesses())
    for (const stored::Fact *guess : *table.guesses())
      guards.guesses.emplace_back(guess->subject()->str(), guess->value());
  if (table.strict_nodes())
    for (const flatbuffers::String *source_loc : *table.strict_nodes())
      guards.strict_nodes.insert(source_loc->str());
  for (const stored::Executable *code : *table.executables())
    variant.executables.push_back(read_executable(*code, container));
  if (size_t cpus = container.index().cpus()->size(); variant.executables.size() != cpus)
    fail("expected code for ", cpus, " CPUs, got ", variant.executables.size());
  return variant;
}

} // namespace

PackageWriter::PackageWriter(Package package)
    : package_(std::move(package)),
      size_(container_.finish(IndexWriter(container_).write(package_))) {}

void PackageWriter::write(std::ostream &stream) const {
  write([&](std::string_view bytes) { stream << bytes; });
}

Package read_package(const SharedBytes &file, ThreadPool &pool) {
  ContainerReader container(file, pool);
  const stored::Index &index = container.index();
  Package package;
  for (const flatbuffers::String *cpu : *index.cpus()) package.cpus.push_back(cpu->str());
  for (const stored::Function *function : *index.functions()) {

    std::vector<Variant> variants;
    for (const stored::Variant *variant : *function->variants())
      variants.push_back(read_variant(*variant, container));
    package.functions.push_back({function->name()->str(), read_signature(*function), variants});
  }
  std::vector<NamedArrays::Entry> variables;
  for (const stored::Array *variable : *index.variables())
    variables.emplace_back(variable->name()->str(), read_array(*variable, container));
  package.variables = NamedArrays::from(std::move(variables));
  if (index.fixed_state())
    for (const flatbuffers::String *name : *index.fixed_state())
      package.fixed_state.push_back(name->str());
  if (index.precision()) package.precision = index.precision()->str();
  return package;
}

} // namespace sartor
