#include "support/dtype/lazy_array.h"

#include "support/dtype/element.h"
#include "support/integer.h"
#include "support/io/mapped_file.h"
#include "support/platform/fork_safety.h"

namespace sartor {

/// The state of a lazy array. It is the deleter of `Array::data_`, whose pointer is null, so that
/// other arrays pay nothing for it.
class LazyElements {
public:
  /// What all arrays of one recipe share.
  struct Origin {
    ArrayRecipe recipe;
    /// The computed elements, while some array holds them.
    std::weak_ptr<std::byte> elements = {};
  };

  explicit LazyElements(std::shared_ptr<Origin> origin) : origin(std::move(origin)) {}
  LazyElements(LazyElements &&other) noexcept : origin(std::move(other.origin)) {}
  void operator()(std::byte * /*null*/) const {}

  static LazyElements *of(const Array &array) {
    return array.data_ ? nullptr : std::get_deleter<LazyElements>(array.data_);
  }

  static Array make(DType dtype, Ints shape, std::shared_ptr<Origin> origin) {
    Array array;
    array.dtype_ = dtype;
    array.size_ = element_count(shape);
    array.shape_ = std::move(shape);
    array.data_ = std::shared_ptr<std::byte>(nullptr, LazyElements(std::move(origin)));
    return array;
  }

  std::byte *bytes(const Array &array);

  std::shared_ptr<Origin> origin;

private:
  std::shared_ptr<std::byte> elements_;
  std::atomic<std::byte *> bytes_ = nullptr;
};

namespace {

constexpr int64_t max_eager_elements = 4096;

/// The heap would keep a large block after its release.
std::shared_ptr<std::byte> allocate_temporary(int64_t bytes) {
  return bytes < huge_page_bytes / 2 ? allocate(bytes) : allocate_pages(bytes);
}

bool has_ranges(const Array &array) {
  const ArrayRecipe *recipe = recipe_of(array);
  return !recipe || recipe->writes_ranges;
}

std::string conversion_name(DType dtype) { return message("convert to ", dtype); }

void write_range(const ArrayRecipe &recipe, int64_t first, int64_t count, std::byte *target) {
  std::vector<Array> sources;
  sources.reserve(recipe.sources.size());
  for (const Array &source : recipe.sources) sources.push_back(uncomputed(source));
  recipe.write(sources, first, count, target);
}

} // namespace

std::byte *LazyElements::bytes(const Array &array) {
  if (std::byte *known = bytes_.load(std::memory_order_acquire)) return known;
  std::shared_ptr<std::byte> shared, fresh;
  {
    std::scoped_lock lock(brief_mutex(origin.get()));
    shared = origin->elements.lock();
  }
  // This takes too long to hold a lock, so two threads may both compute the elements.
  if (!shared) {
    fresh = allocate_temporary(checked_multiply(array.size(), dtype_size(array.dtype())));
    copy_elements(array, fresh.get());
  }
  std::scoped_lock lock(brief_mutex(origin.get()));
  if (!elements_) origin->elements = elements_ = shared ? shared : fresh;
  bytes_.store(elements_.get(), std::memory_order_release);
  return elements_.get();
}

std::byte *Array::lazy_bytes() const {
  LazyElements *lazy = LazyElements::of(*this);
  return lazy ? lazy->bytes(*this) : nullptr;
}

Array lazy_array(DType dtype, Ints shape, ArrayRecipe recipe) {
  if (int64_t count = element_count(shape); count <= max_eager_elements) {
    Array array = Array::empty(dtype, std::move(shape));
    if (count > 0) write_range(recipe, 0, count, array.bytes());
    return array;
  }
  // Each range would compute all of such a source again.
  recipe.writes_ranges = recipe.writes_ranges && std::ranges::all_of(recipe.sources, has_ranges);
  for (Array &source : recipe.sources) source = uncomputed(source);
  auto origin = std::make_shared<LazyElements::Origin>(LazyElements::Origin{std::move(recipe)});
  return LazyElements::make(dtype, std::move(shape), std::move(origin));
}

Array lazy_conversion(const Array &array, DType dtype) {
  if (array.dtype() == dtype) return array;
  auto write = [dtype](const std::vector<Array> &sources, int64_t first, int64_t count,
                       std::byte *target) {
    for (int64_t done = 0; done < count; done += chunk_elements)
      with_elements(sources[0], first + done, std::min(chunk_elements, count - done),
                    [&](const Array &chunk) {
                      Array result = converted(chunk, dtype);
                      std::copy_n(result.bytes(), result.byte_size(),
                                  target + done * dtype_size(dtype));
                    });
  };
  return lazy_array(dtype, array.shape(), {conversion_name(dtype), {array}, write});
}

Array unconverted(const Array &array) {
  const ArrayRecipe *recipe = recipe_of(array);
  if (!recipe || recipe->name != conversion_name(array.dtype())) return array;
  return uncomputed(recipe->sources[0]).reshaped(array.shape());
}

const ArrayRecipe *recipe_of(const Array &array) {
  LazyElements *lazy = LazyElements::of(array);
  return lazy ? &lazy->origin->recipe : nullptr;
}

Array uncomputed(const Array &array) {
  LazyElements *lazy = LazyElements::of(array);
  return lazy ? LazyElements::make(array.dtype(), array.shape(), lazy->origin) : array;
}

Array computed(const Array &array) {
  return recipe_of(array) ? reinterpreted(uncomputed(array), array.dtype()) : array;
}

std::vector<Array> stored_sources(const Array &array) {
  const ArrayRecipe *recipe = recipe_of(array);
  if (!recipe) return {array};
  std::vector<Array> stored;
  for (const Array &source : recipe->sources)
    stored = joined(std::move(stored), stored_sources(source));
  return stored;
}

bool is_same_data(const Array &a, const Array &b) {
  const ArrayRecipe *left = recipe_of(a), *right = recipe_of(b);
  if (a.dtype() != b.dtype() || a.size() != b.size() || !left != !right) return false;
  if (!left) return a.bytes() == b.bytes();
  return left->name == right->name &&
         std::ranges::equal(left->sources, right->sources, is_same_data);
}

void with_elements(const Array &array, int64_t first, int64_t count,
                   const std::function<void(const Array &elements)> &visit) {
  int64_t size = dtype_size(array.dtype());
  if (const ArrayRecipe *recipe = recipe_of(array); recipe && recipe->writes_ranges && count > 0) {
    std::shared_ptr<std::byte> memory = allocate_temporary(count * size);
    write_range(*recipe, first, count, memory.get());
    return visit(Array::view(array.dtype(), {count}, memory.get()));
  }
  const std::byte *start = array.bytes() + first * size;
  visit(Array::view(array.dtype(), {count}, start));
  // Pages are released in units of a huge page, and the next range still needs the last of those.
  auto end = reinterpret_cast<uintptr_t>(start + count * size);
  if (int64_t done = count * size - static_cast<int64_t>(end % huge_page_bytes); done > 0)
    release_file_pages(start, done);
}

void copy_elements(const Array &array, std::byte *target) {
  const ArrayRecipe *recipe = recipe_of(array);
  int64_t size = dtype_size(array.dtype());
  int64_t step = has_ranges(array) ? chunk_elements : array.size();
  for (int64_t first = 0; first < array.size(); first += step) {
    int64_t count = std::min(step, array.size() - first);
    if (recipe)
      write_range(*recipe, first, count, target + first * size);
    else
      with_elements(array, first, count, [&](const Array &chunk) {
        std::copy_n(chunk.bytes(), chunk.byte_size(), target + first * size);
      });
  }
}

} // namespace sartor
