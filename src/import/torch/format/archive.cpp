#include "import/torch/format/archive.h"

#include "import/torch/format/json.h"
#include "support/dtype/lazy_array.h"
#include "support/integer.h"
#include "support/io/archives/zipped_files.h"
#include "support/io/file_kind.h"
#include "support/io/stored_array.h"

#include <cstring>

namespace sartor::torch {
namespace {

constexpr std::string_view save_again =
    "load it with torch.export.load, and save it again with PyTorch 2.9 or later";

int64_t stored_number(const SymInt &number) {
  if (!number.expression.empty() || number.hint.value_or(-1) < 0)
    fail("expected sizes and strides that are numbers of 0 or more, got others");
  return *number.hint;
}

Ints stored_numbers(const std::vector<SymInt> &numbers) {
  Ints values(numbers.size());
  std::ranges::transform(numbers, values.begin(), stored_number);
  return values;
}

/// The row-major elements of a strided view of the vector `storage`.
Array gathered(const Array &storage, const Ints &shape, const Ints &strides) {
  auto write = [=](const std::vector<Array> &sources, int64_t, int64_t, std::byte *target) {
    int64_t size = dtype_size(sources[0].dtype());
    for_each_index(shape, [&](const Ints &index) {
      std::memcpy(target, sources[0].bytes() + dot(index, strides) * size, size);
      target += size;
    });
  };
  return lazy_array(storage.dtype(), shape,
                    {message("strided ", shape, strides), {storage}, write, false});
}

/// A file holds a tensor's whole storage, of which the tensor may be any view.
Extent extent_of(const std::string &file, const TensorMeta &meta) {
  Ints shape = stored_numbers(meta.sizes), strides = stored_numbers(meta.strides);
  if (stored_size(meta.dtype(), shape) == 0) return {file, 0, 0};
  int64_t first = stored_number(meta.offset), end = checked_add(first, 1),
          size = dtype_size(meta.dtype());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    end = checked_add(end, checked_multiply(shape[axis] - 1, strides[axis]));
  return {file, checked_multiply(first, size), checked_multiply(end, size)};
}

Array tensor_in(const SharedBytes &file, const Extent &extent, const TensorMeta &meta) {
  DType dtype = meta.dtype();
  Ints shape = stored_numbers(meta.sizes);
  int64_t size = extent.end - extent.first;
  if (size == 0) return Array::zeros(dtype, shape);
  if (extent.end > std::ssize(file.view))
    fail("expected ", extent.end, " bytes for ", dtype, shape, ", got ", file.view.size());
  SharedBytes bytes{file.view.substr(extent.first, size), file.owner};
  if (meta.is_contiguous()) return stored_array(dtype, shape, bytes);
  return gathered(stored_array(dtype, {size / dtype_size(dtype)}, bytes), shape,
                  stored_numbers(meta.strides));
}

class ArchiveReader {
public:
  ArchiveReader(ZippedFiles files, std::string root)
      : files_(std::move(files)), root_(std::move(root)) {}

  Archive read() {
    if (has("byteorder") && file("byteorder").view != "little")
      fail("expected a little-endian archive, got ", quote(file("byteorder").view.substr(0, 16)));
    std::string model = model_name();
    Archive archive{read_program(file(message("models/", model, ".json")).view), {}};
    std::map<std::string, Payload> payloads;
    for (std::string_view kind : {"weights", "constants"}) {
      std::string folder = message("data/", kind, "/");
      std::string index = message(folder, model, "_", kind, "_config.json");
      if (!has(index) && has(message(folder, model, ".pt")))
        fail("expected weights as plain bytes, got pickled ones; ", save_again);
      if (!has(index)) continue;
      for (auto &[name, payload] : read_payloads(file(index).view)) {
        payload.file.insert(0, folder);
        payloads.emplace(name, std::move(payload));
      }
    }
    for (const auto &[input, name] : archive.program.weight_names)
      in_context(message("weight ", quote(name)), [&] {
        if (!payloads.contains(name)) fail("expected it in the archive's index, got none");
        add_weight(archive, name, payloads.at(name));
      });
    return archive;
  }

private:
  bool has(const std::string &name) const { return files_.contains(root_ + name); }

  const SharedBytes &file(const std::string &name) {
    if (!has(name)) fail("expected the file ", quote(name), " in the archive, got none");
    if (!contents_.contains(name)) contents_.emplace(name, files_.at(root_ + name)());
    return contents_.at(name);
  }

  std::string model_name() const {
    constexpr std::string_view suffix = ".json";
    std::string folder = root_ + "models/";
    std::vector<std::string> names;
    for (const auto &[name, read] : files_)
      if (name.starts_with(folder) && name.ends_with(suffix))
        names.push_back(name.substr(folder.size(), name.size() - folder.size() - suffix.size()));
    if (names.empty())
      fail("expected an exported program in the archive, got none, as in a package that "
           "AOTInductor compiled; write one with torch.export.save");
    if (names.size() > 1) fail("expected one exported program in the archive, got ", names.size());
    return names[0];
  }

  void add_weight(Archive &archive, const std::string &name, const Payload &payload) {
    if (payload.is_pickled || !payload.meta)
      fail("expected a plain tensor, got a pickled object, such as a tensor subclass");
    const TensorMeta &meta = *payload.meta;
    auto &array = arrays_[message(quote(payload.file), meta.dtype(), stored_numbers(meta.sizes),
                                  stored_numbers(meta.strides), stored_number(meta.offset))];
    const Extent &extent = archive.extents[name] = extent_of(payload.file, meta);
    if (!array) array = std::make_shared<Array>(tensor_in(file(payload.file), extent, meta));
    archive.weights[name] = array;
  }

  ZippedFiles files_;
  std::string root_;
  std::map<std::string, SharedBytes> contents_;
  std::map<std::string, std::shared_ptr<const Array>> arrays_;
};

} // namespace

std::optional<Archive> read_archive(const SharedBytes &bytes) {
  constexpr std::string_view marker = "archive_format";
  if (file_kind(bytes.view) != FileKind::zip) return std::nullopt;
  ZippedFiles files = zipped_files(bytes);
  // All files lie in one folder, which has the archive's first name.
  for (const auto &[name, read] : files) {
    std::string root = name.substr(0, name.rfind('/') + 1);
    if (name.substr(root.size()) == marker) return ArchiveReader(files, root).read();
    if (name.ends_with("serialized_exported_program.json"))
      fail("expected a .pt2 archive with weights as plain bytes, got an older one; export the "
           "model again with PyTorch 2.9 or later");
  }
  return std::nullopt;
}

} // namespace sartor::torch
