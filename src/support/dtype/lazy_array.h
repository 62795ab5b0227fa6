// Lazy arrays, whose elements are computed from other arrays when they are read. Importers and
// passes use them for converted and rearranged weights, so that a graph holds only the model's own
// bytes, and the packer computes one weight, or one chunk of it, at a time.
//
// A lazy array is an `Array`, and any code may read it. The first `bytes()` computes all elements,
// which then stay in memory while that array or a copy of it exists. A graph hands out `uncomputed`
// arrays, so reading a constant leaves nothing behind.
#pragma once

#include "support/shape/shape.h"

#include <functional>

namespace sartor {

/// How to compute a lazy array's elements.
struct ArrayRecipe {
  /// Identifies `write`, and everything that it reads apart from the sources. Recipes with equal
  /// names and equal sources must write equal bytes, since caches rely on that.
  std::string name;
  /// At least one. They may be lazy too.
  std::vector<Array> sources;
  /// Writes `count` elements, from element `first` on, to uninitialised memory. Any thread may call
  /// it, and several at once.
  std::function<void(const std::vector<Array> &sources, int64_t first, int64_t count,
                     std::byte *target)>
      write;
  /// If false, `write` is asked only for the whole array.
  bool writes_ranges = true;
};

/// The elements that a reader of chunks holds at a time.
constexpr int64_t chunk_elements = 1 << 20;

/// A small array is computed at once, and is not lazy.
Array lazy_array(DType dtype, Ints shape, ArrayRecipe recipe);
/// Like `converted`, but lazy.
Array lazy_conversion(const Array &array, DType dtype);

/// The array that `lazy_conversion` made this one from, in this one's shape; or else `array`
/// itself.
Array unconverted(const Array &array);

/// Null unless the array is lazy.
const ArrayRecipe *recipe_of(const Array &array);
/// A copy that neither holds nor shares computed elements. Other arrays are returned unchanged.
Array uncomputed(const Array &array);
/// The elements as an array that is not lazy, and so is faster to read one by one.
Array computed(const Array &array);

/// The arrays in memory that the elements come from: `array` itself, unless it is lazy.
std::vector<Array> stored_sources(const Array &array);
/// Whether the arrays have the same row-major elements by construction: the same memory, or the
/// same recipe on such sources. It reads no element.
bool is_same_data(const Array &a, const Array &b);

/// Calls `visit` with a vector of `count` elements, from element `first` on. Where it can, it
/// computes only those, and afterwards it releases the pages of a mapped file that they fill.
void with_elements(const Array &array, int64_t first, int64_t count,
                   const std::function<void(const Array &elements)> &visit);
/// Copies all elements in chunks, so that the array is never resident beside its copy.
void copy_elements(const Array &array, std::byte *target);

} // namespace sartor
