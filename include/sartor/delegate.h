// Lets the application run the regions of a partitioned graph, for example on an NPU.
#pragma once

#include "sartor/array.h"

#include <functional>

namespace sartor {

/// One run of a region of a partitioned graph. Everything it refers to is valid only during the
/// call.
struct RegionCall {
  /// As in the partition's report, such as "region_0".
  std::string_view name;
  /// The bytes of the region's .tosa file.
  std::span<const std::byte> module;
  /// In the order and with the types of that file's inputs. They must not be written to.
  std::vector<Array> inputs;
};

/// Returns the region's outputs, in the order and with the types of its .tosa file. Several threads
/// may call it at once.
using Delegate = std::function<std::vector<Array>(const RegionCall &)>;

/// Registers `delegate` for the programs and packages that were compiled with `name` as their
/// `delegate` option, from their next run on. An empty function unregisters the name.
SARTOR_API void register_delegate(const std::string &name, Delegate delegate);

} // namespace sartor
