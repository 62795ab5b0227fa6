#include "runtime/exec/executor.h"

#include "runtime/device/cpu/machine.h"
#include "runtime/exec/guards.h"
#include "runtime/ops/runtime_op.h"
#include "support/dtype/element.h"
#include "support/integer.h"
#include "support/shape/requirement.h"

#include <cstring>
#include <mutex>

namespace sartor {
namespace {

// The most weights that each thread fetches ahead into the shared cache.
constexpr int64_t max_shared_fetch_bytes = 512 << 10;

struct UpcomingWeights {
  const std::byte *start = nullptr;
  int64_t parts = 1, part_bytes = 0;
  LaunchDivision division = {};
};

/// One kernel launch, as the pool's threads see it.
struct KernelCall {
  Kernel kernel;
  std::byte *const *buffers;
  const int64_t *dims;
  std::byte *scratch;
  int64_t scratch_step;
  LaunchDivision division;
  UpcomingWeights upcoming;

  std::mutex run_error_mutex = {};
  int32_t run_error = 0;
  int64_t run_error_value = 0;

  ScratchHeader header_for(int thread, const std::byte *own_scratch) const {
    if (!upcoming.start || thread >= upcoming.division.threads)
      return {.row_blocks = division.row_blocks};
    int64_t part = upcoming.division.tiles_of(thread).first % upcoming.parts;
    return {.row_blocks = division.row_blocks,
            .last_tile = division.tiles_of(thread).end - 1,
            .upcoming_weights = upcoming.start + part * upcoming.part_bytes - own_scratch};
  }

  /// Together the threads bring the upcoming weights into the shared cache, each a different piece.
  void fetch_upcoming_weights(int thread) const {
    int64_t bytes = upcoming.parts * upcoming.part_bytes;
    if (bytes > max_shared_fetch_bytes * division.threads) return;
    TileRange lines = own_tiles(bytes / cache_line_bytes, thread, division.threads);
    // These are loads, since on Zen 5 a burst of prefetches did not leave the lines there.
    const volatile std::byte *weights = upcoming.start;
    for (int64_t line = lines.first; line < lines.end; ++line) [[maybe_unused]]
      std::byte loaded = weights[line * cache_line_bytes];
  }

  static void run_tiles(void *context, int thread, int64_t first, int64_t end, bool is_first) {
    auto &call = *static_cast<KernelCall *>(context);
    std::byte *scratch = call.scratch + thread * call.scratch_step;
    auto *header = reinterpret_cast<ScratchHeader *>(scratch);
    if (is_first) *header = call.header_for(thread, scratch);
    if (is_first && call.upcoming.division.waits_for_weights && call.division.threads > 2)
      call.fetch_upcoming_weights(thread);
    if (int32_t run_error = call.kernel(call.buffers, call.dims, first, end, scratch)) {
      std::scoped_lock lock(call.run_error_mutex);
      call.run_error = run_error;
      call.run_error_value = header->run_error_value;
    }
  }
};

} // namespace

Executor::Executor(LoadedPlan &loaded, const std::vector<Port> &outputs)
    : loaded_(loaded), plan_(loaded.plan), steps_(decode_steps(plan_, loaded.image)), sizes_(plan_),
      stream_(loaded.device_plan ? loaded.device_plan->make_stream() : nullptr),
      buffers_(plan_, sizes_, outputs, loaded.constants, loaded.guarded_side,
               loaded.guarded_side ? nullptr : stream_.get()) {}

Executor::~Executor() = default;

void Executor::run(std::span<const InputValue> inputs, const Symbols &symbols,
                   OutputSink &outputs) {
  if (!is_prepared_ || !sizes_.is_bound_to(symbols)) prepare(symbols);
  auto end_run = [](Executor *self) {
    if (self->stream_) self->stream_->discard();
    self->buffers_.end_run();
    self->team_.leave();
  };
  std::unique_ptr<Executor, decltype(end_run)> scope(this, end_run);
  team_.enter(loaded_.pool->get());
  runner_ = TileRunnerOverride::current();
  if (!runner_) runner_ = &team_;
  calls_directly_ = runner_ == &team_ && !loaded_.observer && !loaded_.guarded_side;
  if (!buffers_.begin_run(inputs, outputs)) return;
  StandardFloatMode float_mode;
  std::span<const DecodedStep> steps = steps_;
  if (int first = plan_.overwriting_step(); first >= 0 && first < std::ssize(steps)) {
    execute(steps.first(first));
    begin_overwriting();
    steps = steps.subspan(first);
  }
  execute(steps);
  if (stream_) stream_->wait(false);
  buffers_.hand_over_outputs();
}

void Executor::prepare(const Symbols &symbols) {
  is_prepared_ = false;
  sizes_.bind_inputs(symbols);
  for (const plan::Check *requirement : *plan_.checks()) check(*requirement);
  buffers_.place();
  is_prepared_ = true;
}

void Executor::execute(std::span<const DecodedStep> steps) {
  for (const DecodedStep &step : steps) {
    for (int buffer : step.allocates) buffers_.allocate(buffer);
    if (step.kernel)
      launch(step);
    else
      act(step);
    for (int buffer : step.releases) buffers_.release(buffer);
  }
}

void Executor::act(const DecodedStep &decoded) {
  const plan::Step &step = *decoded.stored;
  if (!decoded.is_on_cpu) return dispatch(*step.action_as_Launch());
  if (decoded.action != plan::Action::Check && decoded.action != plan::Action::Copy)
    await_results();
  switch (decoded.action) {
  case plan::Action::Check: return check(*step.action_as_Check());
  case plan::Action::Copy: {
    const plan::Copy &both = *step.action_as_Copy();
    return copy(both.source(), both.target());
  }
  case plan::Action::Preserve: {
    const plan::Preserve &part = *step.action_as_Preserve();
    return part.indices() ? preserve_entries(part) : preserve(part, 0, sizes_[part.offset_size()]);
  }
  case plan::Action::Extend: {
    const plan::Extend &longer = *step.action_as_Extend();
    return buffers_.extend(longer.buffer(), sizes_[longer.bytes_size()]);
  }
  case plan::Action::Bind: {
    const plan::Bind &symbols = *step.action_as_Bind();
    return in_context(symbols.source_loc()->string_view(), [&] { bind(symbols); });
  }
  case plan::Action::RuntimeOp: {
    const plan::RuntimeOp &runtime_op = *step.action_as_RuntimeOp();
    return in_context(runtime_op.source_loc()->string_view(), [&] { call(runtime_op); });
  }
  case plan::Action::Branch: return execute(decoded.blocks[is_true(decoded.flag) ? 0 : 1]);
  case plan::Action::Loop:
    for (execute(decoded.blocks[0]); is_true(decoded.flag); execute(decoded.blocks[0])) {
      execute(decoded.blocks[1]);
      poll_interrupt();
    }
    return;
  default: fail("the plan has the unknown step ", static_cast<int>(decoded.action));
  }
}

void Executor::await_results() {
  if (stream_) stream_->wait_for_downloads();
}

bool Executor::is_true(int flag) {
  await_results();
  return *buffers_.address(flag) != std::byte{0};
}

void Executor::copy(int source, int target) {
  if (buffers_.holds_list(source)) {
    buffers_.list(target) = buffers_.list(source);
    return;
  }
  buffers_.prepare_copy(source, target);
  std::byte *from = buffers_.address(source), *to = buffers_.address(target);
  int64_t bytes = buffers_.bytes(source);
  auto space_of = [&](int buffer) {
    return buffers_.is_remote(buffer) ? hal::MemorySpace::device : hal::MemorySpace::host;
  };
  if (stream_)
    stream_->copy({from, to, bytes}, space_of(source), space_of(target));
  else
    std::copy_n(from, bytes, to);
}

void Executor::dispatch(const plan::Launch &launch) {
  if (sizes_[launch.tiles_size()] <= 0) return;
  if (loaded_.observer) stream_->wait(false);
  stream_->launch(launch, sizes_, buffers_);
  if (loaded_.observer)
    loaded_.observer({launch.label()->string_view(),
                      sizes_[launch.operations_size()],
                      sizes_[launch.traffic_size()],
                      launch.info(),
                      &sizes_,
                      {},
                      stream_->wait(true)});
  // In guard-page mode all buffers are host memory, which the host copies directly, so wait now.
  if (loaded_.guarded_side) stream_->wait(false);
}

void Executor::check(const plan::Check &check) {
  int64_t a = sizes_[check.a_size()];
  int64_t b = sizes_[check.b_size()];
  if (holds(static_cast<Relation>(check.relation()), a, b)) return;
  if (std::optional<size_t> index = guess_index(check.rule()->string_view()))
    throw WrongGuess(check.source_loc()->string_view(), *index, a);
  fail(check.source_loc()->str(), ": ", fill_rule(check.rule()->str(), to_text(a), to_text(b)));
}

void Executor::preserve(const plan::Preserve &part, uint32_t axis, int64_t offset) {
  if (axis == part.count_sizes()->size())
    return buffers_.preserve(part.buffer(), offset, sizes_[part.run_size()]);
  for (int64_t i = 0; i < sizes_[part.count_sizes()->Get(axis)]; ++i)
    preserve(part, axis + 1, offset + i * sizes_[part.stride_sizes()->Get(axis)]);
}

void Executor::preserve_entries(const plan::Preserve &part) {
  const plan::Argument &given = *part.indices();
  RunVector<int64_t> shape = sizes_[*given.shape_sizes()];
  ArrayView indices(static_cast<DType>(given.dtype()), shape, buffers_.address(given.buffer()));
  int64_t limit = sizes_[part.limit_size()];
  for (int64_t i = 0; i < indices.size(); ++i) {
    auto index = get_element<int64_t>(indices, i);
    if (index < 0) index += limit;
    // For an index out of range, the kernel writes entry 0 before it reports the error.
    if (index < 0 || index >= limit) index = 0;
    preserve(part, 0, sizes_[part.offset_size()] + index * sizes_[part.run_size()]);
  }
}

void Executor::bind(const plan::Bind &bind) {
  std::span<const int> symbols = span_of(bind.symbols());
  Ints &values = kernel_dims_;
  if (values.size() < symbols.size()) values.resize(symbols.size());
  for (size_t i = 0; i < symbols.size(); ++i) {
    if (bind.buffer() < 0)
      values[i] = sizes_[bind.sizes()->Get(i)];
    else
      std::memcpy(&values[i], buffers_.address(bind.buffer()) + i * sizeof(int64_t),
                  sizeof(int64_t));
  }
  for (size_t i = 0; i < symbols.size(); ++i) sizes_.bind(symbols[i], values[i]);
}

template <typename Work>
void Executor::observe(LaunchRecord record, Work work) {
  if (!loaded_.observer) return work();
  using Clock = std::chrono::steady_clock;
  Clock::time_point start = Clock::now();
  work();
  record.seconds = std::chrono::duration<double>(Clock::now() - start).count();
  loaded_.observer(record);
}

void Executor::call(const plan::RuntimeOp &runtime_op) {
  RunVector<RunVector<int64_t>> shapes;
  auto array_of = [&](const plan::Argument &argument) {
    return ArrayView(static_cast<DType>(argument.dtype()),
                     shapes.emplace_back(sizes_[*argument.shape_sizes()]),
                     buffers_.address(argument.buffer()));
  };
  RuntimeOpCall call;
  call.workers = Workers(*runner_);
  call.arguments = sizes_[*runtime_op.argument_sizes()];
  for (const plan::Argument *operand : *runtime_op.operands()) {
    if (buffers_.holds_list(operand->buffer()))
      call.list = buffers_.list(operand->buffer());
    else
      call.operands.push_back(array_of(*operand));
  }
  for (const plan::Argument *result : *runtime_op.results())
    if (!buffers_.holds_list(result->buffer())) call.results.push_back(array_of(*result));
  observe({.label = runtime_op.source_loc()->string_view(),
           .runtime_op = runtime_op.name()->string_view()},
          [&] { find_runtime_op(runtime_op.name()->string_view()).run(call); });
  if (call.results.empty())
    buffers_.list(runtime_op.results()->Get(0)->buffer()) = call.result_list;
}

void Executor::reserve_scratch(int64_t bytes_per_thread) {
  // Round up to whole pages, so that one thread's hardware prefetcher stays out of the next
  // thread's scratch.
  constexpr int64_t page_bytes = 4096;
  int64_t step = checked_add(bytes_per_thread, page_bytes) / page_bytes * page_bytes;
  if (!loaded_.guarded_side) step = std::max(step, scratch_step_);
  scratch_ = buffers_.scratch(checked_multiply(step, runner_->threads()));
  scratch_step_ = step;
}

void Executor::begin_overwriting() {
  // Reserve scratch now: running out of memory is the only way that the remaining steps could fail.
  for (const DecodedStep &step : std::span(steps_).subspan(plan_.overwriting_step()))
    if (step.kernel && sizes_[step.tiles_size] > 0) reserve_scratch(sizes_[step.scratch_size]);
  buffers_.begin_overwriting();
}

void Executor::launch(const DecodedStep &step) {
  await_results();
  int64_t tiles = sizes_[step.tiles_size];
  if (tiles <= 0) return;
  if (kernel_buffers_.size() < step.buffers.size()) kernel_buffers_.resize(step.buffers.size());
  if (kernel_dims_.size() < step.argument_sizes.size())
    kernel_dims_.resize(step.argument_sizes.size());
  for (std::byte **next = kernel_buffers_.data(); int buffer : step.buffers)
    *next++ = buffers_.address(buffer);
  for (int64_t *next = kernel_dims_.data(); int size : step.argument_sizes) *next++ = sizes_[size];
  if (!calls_directly_ || step.upcoming || useful_threads(sizes_[step.cost_size]) > 1 ||
      sizes_[step.scratch_size] >= scratch_step_)
    return divide_and_launch(step);
  auto *header = new (scratch_) ScratchHeader;
  if (int32_t run_error =
          step.kernel(kernel_buffers_.data(), kernel_dims_.data(), 0, tiles, scratch_))
    report(step, run_error, header->run_error_value);
}

void Executor::divide_and_launch(const DecodedStep &step) {
  const plan::Launch &launch = *step.stored->action_as_Launch();
  LaunchDivision division = divider_.divide(launch, sizes_, *runner_);
  UpcomingWeights upcoming;
  if (step.upcoming) {
    int weights = step.upcoming->weights();
    int64_t parts = std::max<int64_t>(step.upcoming->weight_parts(), 1);
    upcoming = {buffers_.address(weights), parts,
                sizes_[plan_.buffers()->Get(weights)->bytes_size()] / parts,
                divider_.divide(*step.upcoming, sizes_, *runner_)};
  }
  reserve_scratch(sizes_[step.scratch_size]);
  KernelCall call{step.kernel, kernel_buffers_.data(), kernel_dims_.data(),
                  scratch_,    scratch_step_,          division,
                  upcoming};
  LaunchRecord record{launch.label()->string_view(), sizes_[launch.operations_size()],
                      sizes_[launch.traffic_size()], launch.info(), &sizes_};
  observe(record,
          [&] { runner_->run_on(division.threads, division.tiles, KernelCall::run_tiles, &call); });
  if (call.run_error != 0) report(step, call.run_error, call.run_error_value);
}

void Executor::report(const DecodedStep &launch, int32_t run_error, int64_t value) {
  const plan::RunError &error =
      *launch.stored->action_as_Launch()->run_errors()->Get(run_error - 1);
  fail(error.source_loc()->str(), ": ",
       fill_rule(error.rule()->str(), to_text(value), to_text(sizes_[error.limit_size()])));
}

} // namespace sartor
