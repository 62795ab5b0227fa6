// The interface through which the runtime uses a device with its own memory, such as a GPU. Device
// addresses are held as pointers, but the host must not dereference them. A plan (plan.fbs) is the
// list of buffers and steps that the compiler makes for a function.
#pragma once

#include "sartor/devices.h"

#include <memory>
#include <span>

namespace sartor {

class Buffers;
class SizeValues;
struct SharedBytes;
namespace plan {
struct Launch;
struct Plan;
} // namespace plan

/// The hardware abstraction layer.
namespace hal {

struct Transfer {
  const std::byte *source;
  std::byte *target;
  int64_t bytes;
};

enum class MemorySpace : uint8_t { host, device };

/// An in-order queue of one plan's launches and copies, which need not start until a wait. Each
/// executor has its own. It is not thread-safe, and must not allocate in a run that repeats an
/// earlier one.
class Stream {
public:
  virtual ~Stream() = default;

  /// Device memory that stays valid for queued work, even after its last owner releases it. It must
  /// be released before the stream is destroyed.
  virtual std::shared_ptr<std::byte> allocate(int64_t bytes) = 0;
  /// The device address of a constant, by its index in `Plan.buffers`.
  virtual std::byte *constant(int buffer) const = 0;

  /// Queues a kernel. Its sizes and buffer addresses are read before this returns.
  virtual void launch(const plan::Launch &launch, SizeValues &sizes, const Buffers &buffers) = 0;
  /// A source on the host is read before this returns. The target of a download is not written
  /// until a wait.
  virtual void copy(const Transfer &transfer, MemorySpace from, MemorySpace to) = 0;

  /// Runs all queued work, and throws the first run-time error that a kernel reported. If `timed`,
  /// returns the work's duration in seconds.
  virtual double wait(bool timed) = 0;
  /// Waits only if a download is queued. Call it before the host reads or writes a buffer.
  virtual void wait_for_downloads() = 0;
  /// Drops the queued work. Call it at the end of every run, even a failed one.
  virtual void discard() = 0;
};

/// A plan's kernels and constants, loaded onto a device. It must outlive its streams.
class DevicePlan {
public:
  virtual ~DevicePlan() = default;

  virtual std::unique_ptr<Stream> make_stream() const = 0;
};

/// An open device, which all programs and threads share. It lasts as long as the process.
class Device {
public:
  virtual ~Device() = default;

  virtual const DeviceInfo &info() const = 0;
  /// Whether kernels can also use host addresses, as some software drivers allow.
  virtual bool shares_addresses() const = 0;
  /// Throws in a forked child that cannot use its parent's device.
  virtual void expect_usable() const = 0;

  /// Memory and transfers outside a run. A transfer blocks until it is done.
  virtual std::shared_ptr<std::byte> allocate(int64_t bytes) = 0;
  virtual void upload(std::span<const Transfer> transfers) = 0;
  virtual void download(const Transfer &transfer) = 0;

  /// The features that the plan's kernels need and the device lacks.
  virtual std::vector<std::string> missing_features(const plan::Plan &plan) const = 0;
  /// `missing_features(plan)` must be empty. `on_host` has an entry for each of the plan's buffers:
  /// its bytes, if it is a constant. Constants at the same host address share one copy on the
  /// device, even across plans.
  virtual std::unique_ptr<DevicePlan> load(const plan::Plan &plan,
                                           std::span<const SharedBytes> on_host) = 0;
};

/// The driver that a `device` option names, such as "vulkan" for "vulkan:1"; empty if there is
/// none, as for "cpu". Throws if the name starts like a driver's but is malformed.
std::string_view driver_of(std::string_view name);
/// Opens the device that a `device` option names, or returns it if it is already open. Throws if
/// there is no such usable device, as for "cpu".
Device &open_device(std::string_view name);

} // namespace hal
} // namespace sartor
