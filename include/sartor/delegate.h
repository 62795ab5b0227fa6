#pragma once

#include "sartor/array.h"

#include <functional>

namespace sartor {

/// One run of a region of a partitioned graph. All that it refers to lives only for the call.
struct RegionCall {
  /// As in the partition's report, such as "region_0".
  std::string_view name;
  /// The bytes of the region's .tosa file.
  std::span<const std::byte> module;
  /// In the order and with the types of that file's inputs. They must not be written to.
  std::vector<Array> inputs;
};

/// Gives the region's outputs, in the order and with the types that its file has. Several threads
/// may call it at once.
using Delegate = std::function<std::vector<Array>(const RegionCall &)>;

/// Serves the programs and packages that were compiled with this name as their `delegate`, from
/// their next run on. An empty function removes it.
SARTOR_API void register_delegate(const std::string &name, Delegate delegate);

} // namespace sartor
