#include "backend/common/plan/constant_packer.h"
#include "runtime/memory/weight_store.h"
#include "support/platform/page_slicer.h"

#include <gtest/gtest.h>

namespace sartor {
namespace {

constexpr size_t mebibyte = 1 << 20;

SharedBytes pages_of(char value, size_t bytes) {
  std::shared_ptr<std::byte> pages = allocate_pages(static_cast<int64_t>(bytes));
  std::fill_n(pages.get(), bytes, static_cast<std::byte>(value));
  return {{reinterpret_cast<const char *>(pages.get()), bytes}, pages};
}

bool holds_only(std::string_view bytes, char value) {
  return bytes.find_first_not_of(value) == std::string_view::npos;
}

TEST(PageSlicer, ReleasesOnlyPagesThatNoSliceCovers) {
  SharedBytes block = pages_of('x', 4 * mebibyte), left, middle, overlapping, right;
  {
    PageSlicer slicer(block);
    slicer.slice(0, 4 * mebibyte); // Dropped while later slices may need its pages.
    left = slicer.slice(0, mebibyte + 1);
    middle = slicer.slice(mebibyte + 1, 2 * mebibyte - 2);
    overlapping = slicer.slice(2 * mebibyte, 100);
    right = slicer.slice(3 * mebibyte - 1, mebibyte + 1);
  }
  middle = {};
  for (const SharedBytes &kept : {left, overlapping, right})
    EXPECT_TRUE(holds_only(kept.view, 'x'));
  // Released pages read as zeros.
  EXPECT_TRUE(holds_only(block.view.substr(3 * mebibyte / 2, mebibyte / 2), 0));
  EXPECT_TRUE(holds_only(block.view.substr(5 * mebibyte / 2, mebibyte / 4), 0));
}

TEST(WeightStore, SharesEqualBytesAndKeepsNoneAlive) {
  SharedBytes first = intern_weight(pages_of('a', mebibyte));
  EXPECT_EQ(intern_weight(pages_of('a', mebibyte)).bytes(), first.bytes());
  SharedBytes other = pages_of('a', mebibyte);
  other.bytes()[1000] = std::byte{'b'}; // Between two samples of the fingerprint.
  EXPECT_EQ(intern_weight(other).bytes(), other.bytes());
  std::weak_ptr<const void> owner = first.owner;
  first = {};
  EXPECT_TRUE(owner.expired());
}

class WeightPacking : public testing::Test {
protected:
  SharedBytes pack(const std::string &layout, int uses = 1) {
    auto write = [this](const std::vector<Array> &sources, std::byte *target) {
      ++writes;
      std::copy_n(sources[0].bytes(), sources[0].byte_size(), target);
    };
    codegen::ConstantPacker packer;
    for (int i = 0; i < uses; ++i) packer.add({4096, {source}, write, nullptr, layout});
    std::vector<SharedBytes> weights = packer.pack().weights;
    EXPECT_EQ(weights.front().bytes(), weights.back().bytes());
    return weights.front();
  }

  Graph graph;
  Tensor source = graph.constant(Array::from(std::vector<float>(1024, 1)));
  int writes = 0;
};

TEST_F(WeightPacking, RunsOnceForASourceAndLayoutWhileTheResultIsAlive) {
  SharedBytes first = pack("a", 2);
  EXPECT_EQ(pack("a").bytes(), first.bytes());
  EXPECT_EQ(writes, 1);
  first = {};
  pack("a");
  EXPECT_EQ(writes, 2);
}

TEST_F(WeightPacking, SharesEqualResultsOfOtherLayoutsAndOfUnnamedOnes) {
  SharedBytes first = pack("a");
  EXPECT_EQ(pack("b").bytes(), first.bytes());
  EXPECT_EQ(pack("", 2).bytes(), first.bytes());
  EXPECT_EQ(writes, 4);
}

TEST_F(WeightPacking, GivesZeroedMemoryToTheJobAfterADuplicate) {
  SharedBytes first = pack("a");
  auto copy = [](const std::vector<Array> &sources, std::byte *target) {
    std::copy_n(sources[0].bytes(), sources[0].byte_size(), target);
  };
  codegen::ConstantPacker packer;
  packer.add({4096, {source}, copy});
  packer.add({2048, {source}, [](const std::vector<Array> &, std::byte *) {}});
  std::vector<SharedBytes> weights = packer.pack().weights;
  EXPECT_EQ(weights[0].bytes(), first.bytes());
  EXPECT_TRUE(holds_only(weights[1].view, 0));
}

TEST_F(WeightPacking, SeesAChangeOfTheSourceInPlace) {
  SharedBytes before = pack("a");
  Array elements = match<ops::Constant>(source).value().value;
  elements.values<float>()[500] = 2;
  EXPECT_EQ(reinterpret_cast<const float *>(pack("a").bytes())[500], 2);
  EXPECT_EQ(reinterpret_cast<const float *>(before.bytes())[500], 1);
}

} // namespace
} // namespace sartor
