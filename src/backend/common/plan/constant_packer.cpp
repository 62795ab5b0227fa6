#include "backend/common/plan/constant_packer.h"

#include "backend/common/plan/launches.h"
#include "runtime/device/cpu/machine.h"
#include "runtime/memory/weight_store.h"
#include "support/dtype/lazy_array.h"
#include "support/integer.h"
#include "support/io/mapped_file.h"
#include "support/platform/page_slicer.h"

#include <cstring>

namespace sartor::codegen {
namespace {

/// A smaller constant is not worth an entry of its own.
constexpr int64_t min_weight_bytes = 1024;
/// Weights are packed in parallel in batches. These limit a batch, whose sources are all resident.
constexpr int64_t batch_bytes_per_cpu = 4 << 20, max_batch_bytes = 128 << 20;

/// The live weights that this process has packed, by a hash of their layout and their sources'
/// bytes. An address would not identify a source, since the memory may be changed or reused.
WeakBytesTable &weights_by_source() {
  static auto &table = *new WeakBytesTable;
  return table;
}

std::string_view view_at(const std::byte *start, int64_t bytes) {
  return {reinterpret_cast<const char *>(start), static_cast<size_t>(bytes)};
}

} // namespace

/// The state of one call of `pack`.
class ConstantPacker::Packing {
public:
  explicit Packing(const ConstantPacker &packer)
      : packer_(packer), bytes_left_(checked_add(packer.block_bytes_, packer.weight_bytes())) {
    result_.weights.resize(packer.weight_jobs_.size());
  }

  /// Writes those of the weights that are not yet in memory, in parallel.
  void add_weights(std::span<const JobReference> jobs) {
    int64_t start = used_;
    std::vector<const Job *> fresh;
    std::vector<std::pair<const Job *, int>> repeated;
    std::vector<const Job *> reused;
    for (const Job &job : jobs) {
      std::optional<Hash128> key = job.layout.empty() ? std::nullopt : std::optional(key_of(job));
      std::vector<SharedBytes> live =
          key ? weights_by_source().find(*key) : std::vector<SharedBytes>();
      if (auto own = key ? new_weights_.find(*key) : new_weights_.end();
          own != new_weights_.end()) {
        repeated.emplace_back(&job, own->second);
        reused.push_back(&job);
      } else if (!live.empty()) {
        weight_of(job) = live[0];
        reused.push_back(&job);
      } else {
        weight_of(job) = allocate_slice(job.place.bytes);
        fresh.push_back(&job);
        if (key) new_weights_[*key] = job.place.weight;
      }
      bytes_left_ -= round_up(job.place.bytes, cache_line_bytes);
    }
    in_parallel(fresh.size(), cpus_, [&](size_t i) {
      fresh[i]->write(fresh[i]->readable_sources(), weight_of(*fresh[i]).bytes());
      release_sources(*fresh[i]);
    });
    drop_duplicates(fresh, start);
    for (auto [job, original] : repeated) weight_of(*job) = result_.weights[original];
    for (const Job *job : reused) {
      if (std::getenv("SARTOR_VERIFY")) expect_same_result(*job, weight_of(*job));
      release_sources(*job);
    }
  }

  void add_block() {
    result_.block = allocate_slice(packer_.block_bytes_);
    for (const Job &job : packer_.small_jobs_) {
      job.write(job.readable_sources(), result_.block.bytes() + job.place.position);
      release_sources(job);
    }
  }

  /// Enters the results in the store, where other compiles find them.
  PackedConstants publish() {
    // A file that changed between hashing and packing would leave wrong bytes under a key.
    if (packer_.files_) packer_.files_->expect_unchanged();
    slicer_.reset();
    duplicates_.clear();
    result_.block = intern_weight(std::move(result_.block));
    for (SharedBytes &weight : result_.weights) weight = intern_weight(std::move(weight));
    for (const auto &[key, number] : new_weights_)
      weights_by_source().add(key, result_.weights[number]);
    return std::move(result_);
  }

private:
  Hash128 content_id(const Array &source) {
    if (const ArrayRecipe *recipe = recipe_of(source)) return key_of(recipe->name, recipe->sources);
    auto [entry, is_new] = source_hashes_.try_emplace({source.bytes(), source.byte_size()});
    if (!is_new) return entry->second;
    std::optional<Hash128> known =
        packer_.files_ ? packer_.files_->content_id(source) : std::nullopt;
    return entry->second = known ? *known : hash128(view_at(source.bytes(), source.byte_size()));
  }

  Hash128 key_of(std::string text, const std::vector<Array> &sources) {
    for (const Array &source : sources)
      text += message(' ', source.dtype(), source.shape(), content_id(source));
    return hash128(text);
  }

  Hash128 key_of(const Job &job) {
    return key_of(message(job.layout, ' ', job.place.bytes), job.sources);
  }

  SharedBytes &weight_of(const Job &job) { return result_.weights[job.place.weight]; }

  /// The store may have some results already, from a package or from another source. The others
  /// then move down into their room, so that peak memory does not double. The results of `jobs` lie
  /// in order from the offset `start`.
  void drop_duplicates(const std::vector<const Job *> &jobs, int64_t start) {
    int64_t end = std::exchange(used_, start);
    for (const Job *job : jobs) {
      SharedBytes &weight = weight_of(*job);
      std::optional<SharedBytes> known = find_weight(weight.view);
      SharedBytes kept = known ? *known : allocate_slice(job->place.bytes);
      if (kept.bytes() == weight.bytes()) continue;
      if (!known)
        std::memmove(kept.bytes(), weight.bytes(), round_up(job->place.bytes, cache_line_bytes));
      duplicates_.push_back(std::exchange(weight, std::move(kept)));
    }
    if (used_ == end) return;
    // Later jobs expect zeroed memory.
    SharedBytes &rest = duplicates_.emplace_back(slicer_.value().slice(used_, end - used_));
    std::fill_n(rest.bytes(), end - used_, std::byte{0});
  }

  /// All that is written lies side by side, so that it fills huge pages. The first call reserves
  /// room for all remaining jobs, of which only the part that is written becomes resident.
  SharedBytes allocate_slice(int64_t bytes) {
    if (!slicer_) {
      std::shared_ptr<std::byte> pages = allocate_pages(bytes_left_);
      slicer_.emplace(SharedBytes{view_at(pages.get(), bytes_left_), pages});
    }
    return slicer_->slice(std::exchange(used_, used_ + round_up(bytes, cache_line_bytes)), bytes);
  }

  static void release_sources(const Job &job) {
    for (const Array &source : job.sources)
      for (const Array &stored : stored_sources(source))
        release_file_pages(stored.bytes(), stored.byte_size());
  }

  static void expect_same_result(const Job &job, const SharedBytes &known) {
    std::shared_ptr<std::byte> fresh = allocate_pages(job.place.bytes);
    job.write(job.readable_sources(), fresh.get());
    if (view_at(fresh.get(), job.place.bytes) != known.view)
      fail("internal error: two layouts of weights have the key ", quote(job.layout));
  }

  const ConstantPacker &packer_;
  PackedConstants result_;
  /// The number of each weight that this call has written, by its key.
  std::map<Hash128, int> new_weights_;
  /// By address and size, which is safe here since the jobs keep their sources alive.
  std::map<std::pair<const std::byte *, int64_t>, Hash128> source_hashes_;
  std::optional<PageSlicer> slicer_;
  /// Released after the slicer, which frees the pages that no later job took over.
  std::vector<SharedBytes> duplicates_;
  int64_t bytes_left_, used_ = 0;
  /// Counted once, since that reads several files.
  int cpus_ = available_cpus();
};

ConstantPacker::ConstantPacker() : files_(MappedFileScope::current()) {}

std::vector<Array> ConstantPacker::Job::readable_sources() const {
  std::vector<Array> arrays = sources;
  for (Array &array : arrays) array = takes_lazy_sources ? uncomputed(array) : computed(array);
  return arrays;
}

ConstantPacker::Job ConstantPacker::job_for(const ConstantData &data) {
  Job job{{data.bytes}, {}, data.write, data.layout, data.takes_lazy_sources};
  for (const Tensor &source : data.sources)
    job.sources.push_back(match<ops::Constant>(source).value().value);
  if (data.write || job.sources.empty()) return job;
  Array whole = job.sources[0];
  auto copy = [whole](const std::vector<Array> &, std::byte *target) {
    copy_elements(whole, target);
  };
  // A lazy constant takes its recipe's key, which a kernel's packed weights may have too.
  const ArrayRecipe *recipe = recipe_of(whole);
  return {job.place, recipe ? recipe->sources : job.sources, copy,
          recipe ? recipe->name : layout_key("copy"), true};
}

ConstantPacker::Place ConstantPacker::add(const ConstantData &data) {
  Job job = job_for(data);
  Place &place = job.place;
  if (data.more_bytes) place.bytes += data.more_bytes(job.readable_sources());
  bool is_weight = !job.sources.empty() && place.bytes >= min_weight_bytes;
  if (is_weight) {
    place.weight = static_cast<int>(weight_jobs_.size());
  } else {
    place.position = block_bytes_;
    block_bytes_ = round_up(checked_add(block_bytes_, place.bytes), cache_line_bytes);
  }
  if (!job.sources.empty()) (is_weight ? weight_jobs_ : small_jobs_).push_back(job);
  return place;
}

int64_t ConstantPacker::weight_bytes() const {
  int64_t bytes = 0;
  for (const Job &job : weight_jobs_)
    bytes = checked_add(bytes, round_up(job.place.bytes, cache_line_bytes));
  return bytes;
}

int64_t ConstantPacker::quantized_bytes() const {
  int64_t bytes = 0;
  for (const Job &job : weight_jobs_)
    if (dtype_size(stored_sources(job.sources[0])[0].dtype()) == 1) bytes += job.place.bytes;
  return bytes;
}

PackedConstants ConstantPacker::pack(const std::function<void(int64_t)> &pace) const {
  // A source and its packed copy are briefly both resident, so writing the largest first lowers
  // peak memory.
  std::vector<JobReference> jobs(weight_jobs_.begin(), weight_jobs_.end());
  std::ranges::stable_sort(jobs, std::greater(),
                           [](const Job &job) { return job.sources[0].byte_size(); });
  // What the passes read of the model's files would stay resident beside the packed weights.
  if (files_) release_file_pages(files_->files());
  Packing packing(*this);
  int64_t unwritten = weight_bytes();
  int64_t max_bytes = std::min(batch_bytes_per_cpu * available_cpus(), max_batch_bytes);
  auto bytes_of_job = [](const Job &job) {
    int64_t bytes = std::max(job.place.bytes, job.sources[0].byte_size());
    const ArrayRecipe *recipe = recipe_of(job.sources[0]);
    bool holds_only_chunks = job.takes_lazy_sources && recipe && recipe->writes_ranges;
    return holds_only_chunks ? std::min(bytes, batch_bytes_per_cpu) : bytes;
  };
  for (auto first = jobs.begin(), end = first; first != jobs.end(); first = end) {
    int64_t bytes = bytes_of_job(*end++);
    while (end != jobs.end() && (bytes += bytes_of_job(*end)) <= max_bytes) ++end;
    for (const Job &job : std::span(first, end)) unwritten -= job.place.bytes;
    if (pace) pace(unwritten);
    packing.add_weights({first, end});
  }
  packing.add_block();
  return packing.publish();
}

} // namespace sartor::codegen
