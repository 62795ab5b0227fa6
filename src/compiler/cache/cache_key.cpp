#include "compiler/cache/cache_key.h"

#include "graph/node.h"
#include "support/integer.h"
#include "support/io/mapped_file.h"

#include <bit>
#include <link.h>
#include <unordered_map>

namespace sartor {
namespace {

std::string_view build_id_in(const char *notes, size_t size, size_t alignment) {
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
    const auto &note = *reinterpret_cast<const ElfW(Nhdr) *>(notes + at);
    size_t content = round_up(at + sizeof(note) + note.n_namesz, alignment);
    if (note.n_type == NT_GNU_BUILD_ID && std::string_view(notes + at + sizeof(note), 3) == "GNU")
      return {notes + content, note.n_descsz};
    at = round_up(content + note.n_descsz, alignment);
  }
  return {};
}

int find_own_build_id(dl_phdr_info *binary, size_t, void *result) {
  std::span segments(binary->dlpi_phdr, binary->dlpi_phnum);
  auto own = reinterpret_cast<uintptr_t>(&find_own_build_id) - binary->dlpi_addr;
  if (std::ranges::none_of(segments, [&](const auto &segment) {
        return segment.p_type == PT_LOAD && own - segment.p_vaddr < segment.p_memsz;
      }))
    return 0;
  auto &id = *static_cast<std::string_view *>(result);
  for (const auto &segment : segments)
    if (segment.p_type == PT_NOTE && id.empty()) // NOLINTNEXTLINE(performance-no-int-to-ptr)
      id = build_id_in(reinterpret_cast<const char *>(binary->dlpi_addr + segment.p_vaddr),
                       segment.p_memsz, std::max<size_t>(segment.p_align, 4));
  return 1;
}

void add_options(KeyHasher &hasher, const CompileOptions &options) {
  hasher.add(options.cpu, options.optimize, options.winograd, options.quantize_activations,
             options.gpu, options.cpu_fallback, options.precision);
}

class GraphHasher : public KeyHasher {
public:
  using KeyHasher::KeyHasher;

  void add_block(const Block &block) {
    define(block.arguments());
    for (const Node &node : block.nodes()) {
      OpArgs args = node.args();
      add(node.def().name, node.source_loc());
      for (const std::vector<Tensor> &group : args.operands) use(group);
      for (const Attribute &attribute : args.attributes)
        std::visit([&](const auto &value) { add_attribute(value); }, attribute);
      for (const Block &region : args.regions) add_block(region);
      define(node.results());
    }
    add("yield");
    use(block.results());
  }

private:
  void add_attribute(const auto &value) { add(value); }
  void add_attribute(double value) { add(std::bit_cast<uint64_t>(value)); }
  void add_attribute(const Axes &axes) { add(axes.list.has_value(), axes.list.value_or(Ints())); }
  void add_attribute(const Array &array) { add_array(array); }

  void define(const std::vector<Tensor> &tensors) {
    add(types_of(tensors));
    for (const Tensor &tensor : tensors) numbers_.emplace(id_of(tensor), numbers_.size());
  }

  void use(const std::vector<Tensor> &tensors) {
    add(tensors.size());
    for (const Tensor &tensor : tensors) add(numbers_.at(id_of(tensor)));
  }

  std::unordered_map<const void *, size_t> numbers_;
};

} // namespace

std::string_view compiler_identity() {
  std::string_view id;
  dl_iterate_phdr(find_own_build_id, &id);
  return id;
}

void KeyHasher::add_array(const Array &array) {
  const MappedFileScope *files = MappedFileScope::current();
  std::optional<Hash128> known = files ? files->content_id(array) : std::nullopt;
  add(type_of(array), known.has_value());
  if (known)
    add(*known);
  else
    digest_.add_field(bytes_of(array));
}

std::string executable_key(const Graph &graph, const CompileOptions &options) {
  GraphHasher hasher("executable");
  add_options(hasher, options);
  hasher.add_block(body_of(graph));
  return hasher.key();
}

std::string program_key(const std::string &model_id, const Pins &pins,
                        const std::vector<CompileOptions> &targets) {
  KeyHasher hasher("program");
  hasher.add(model_id, pins.delegate, targets.size(), pins.symbols.size());
  for (const CompileOptions &options : targets) add_options(hasher, options);
  for (const auto &[symbol, value] : pins.symbols) hasher.add(symbol, value);
  for (const auto &[name, array] : pins.constants) hasher.add(name).add_array(array);
  return hasher.key();
}

} // namespace sartor
