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

// How far ahead prefetching looks, past launches without weights such as norms and attention.
constexpr uint32_t max_steps_ahead = 4;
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
    : loaded_(loaded), plan_(loaded.plan), sizes_(plan_),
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
  if (!buffers_.begin_run(inputs, outputs)) return;
  StandardFloatMode float_mode;
  execute(*plan_.steps());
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

void Executor::execute(const Steps &steps) {
  for (uint32_t position = 0; position < steps.size(); ++position) {
    const plan::Step *step = steps.Get(position);
    if (&steps == plan_.steps() && std::cmp_equal(position, plan_.overwriting_step()))
      begin_overwriting();
    upcoming_ = next_with_weights(steps, position);
    if (step->allocates())
      for (int buffer : *step->allocates()) buffers_.allocate(buffer);
    act(*step);
    if (step->releases())
      for (int buffer : *step->releases()) buffers_.release(buffer);
  }
}

const plan::Launch *Executor::next_with_weights(const Steps &steps, uint32_t position) {
  for (uint32_t next = position + 1; next < std::min(steps.size(), position + max_steps_ahead + 2);
       ++next) {
    const plan::Launch *launch = steps.Get(next)->action_as_Launch();
    // Stop at any step that is not a launch, since it may change the sizes of later steps.
    if (!launch || launch->weights() >= 0) return launch;
  }
  return nullptr;
}

void Executor::act(const plan::Step &step) {
  if (step.device() != plan::Device::Cpu) return dispatch(*step.action_as_Launch());
  if (const plan::Check *requirement = step.action_as_Check()) return check(*requirement);
  if (const plan::Copy *both = step.action_as_Copy()) return copy(both->source(), both->target());
  await_results();
  if (const plan::Launch *kernel = step.action_as_Launch()) return launch(*kernel);
  if (const plan::Preserve *part = step.action_as_Preserve())
    return part->indices() ? preserve_entries(*part)
                           : preserve(*part, 0, sizes_[part->offset_size()]);
  if (const plan::Extend *longer = step.action_as_Extend())
    return buffers_.extend(longer->buffer(), sizes_[longer->bytes_size()]);
  if (const plan::Bind *symbols = step.action_as_Bind())
    return in_context(symbols->source_loc()->string_view(), [&] { bind(*symbols); });
  if (const plan::RuntimeOp *runtime_op = step.action_as_RuntimeOp())
    return in_context(runtime_op->source_loc()->string_view(), [&] { call(*runtime_op); });
  if (const plan::Branch *branch = step.action_as_Branch())
    return execute(is_true(branch->flag()) ? *branch->when_true() : *branch->when_false());
  const plan::Loop *loop = step.action_as_Loop();
  if (!loop) fail("the plan has the unknown step ", static_cast<int>(step.action_type()));
  for (execute(*loop->condition()); is_true(loop->flag()); execute(*loop->condition())) {
    execute(*loop->body());
    poll_interrupt();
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
  Ints &values = kernel_dims_;
  values.resize(bind.symbols()->size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (bind.buffer() < 0)
      values[i] = sizes_[bind.sizes()->Get(i)];
    else
      std::memcpy(&values[i], buffers_.address(bind.buffer()) + i * sizeof(int64_t),
                  sizeof(int64_t));
  }
  for (size_t i = 0; i < values.size(); ++i) sizes_.bind(bind.symbols()->Get(i), values[i]);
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

std::byte *Executor::reserve_scratch(const plan::Launch &launch) {
  // Round up to whole pages, so that one thread's hardware prefetcher stays out of the next
  // thread's scratch.
  constexpr int64_t page_bytes = 4096;
  int64_t step = checked_add(sizes_[launch.scratch_size()], page_bytes) / page_bytes * page_bytes;
  if (!loaded_.guarded_side) step = std::max(step, scratch_step_);
  std::byte *scratch = buffers_.scratch(checked_multiply(step, runner_->threads()));
  scratch_step_ = step;
  return scratch;
}

void Executor::begin_overwriting() {
  // Reserve scratch now: running out of memory is the only way that the remaining steps could fail.
  for (uint32_t i = plan_.overwriting_step(); i < plan_.steps()->size(); ++i)
    if (const plan::Launch *launch = plan_.steps()->Get(i)->action_as_Launch();
        launch && sizes_[launch->tiles_size()] > 0)
      reserve_scratch(*launch);
  buffers_.begin_overwriting();
}

void Executor::launch(const plan::Launch &launch) {
  if (sizes_[launch.tiles_size()] <= 0) return;
  LaunchDivision division = divider_.divide(launch, sizes_, *runner_);
  kernel_buffers_.clear();
  for (int buffer : *launch.buffers()) kernel_buffers_.push_back(buffers_.address(buffer));
  kernel_dims_.clear();
  for (int size : *launch.argument_sizes()) kernel_dims_.push_back(sizes_[size]);
  UpcomingWeights upcoming;
  if (upcoming_ && launch.weights() >= 0) {
    int weights = upcoming_->weights();
    int64_t parts = std::max<int64_t>(upcoming_->weight_parts(), 1);
    upcoming = {buffers_.address(weights), parts,
                sizes_[plan_.buffers()->Get(weights)->bytes_size()] / parts,
                divider_.divide(*upcoming_, sizes_, *runner_)};
  }
  std::byte *scratch = reserve_scratch(launch);
  KernelCall call{loaded_.image.kernel_at(plan_.kernel_offsets()->Get(launch.kernel())),
                  kernel_buffers_.data(),
                  kernel_dims_.data(),
                  scratch,
                  scratch_step_,
                  division,
                  upcoming};
  LaunchRecord record{launch.label()->string_view(), sizes_[launch.operations_size()],
                      sizes_[launch.traffic_size()], launch.info(), &sizes_};
  observe(record,
          [&] { runner_->run_on(division.threads, division.tiles, KernelCall::run_tiles, &call); });

  if (call.run_error == 0) return;
  const plan::RunError &run_error = *launch.run_errors()->Get(call.run_error - 1);
  fail(run_error.source_loc()->str(), ": ",
       fill_rule(run_error.rule()->str(), to_text(call.run_error_value),
                 to_text(sizes_[run_error.limit_size()])));
}

} // namespace sartor
