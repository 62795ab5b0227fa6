#include "errors.h"

#include <sartor/sartor.h>
#include <unistd.h>

namespace sartor {
namespace {

namespace fs = std::filesystem;

class ArrayFiles : public testing::Test {
protected:
  ArrayFiles() { fs::create_directory(folder); }
  ~ArrayFiles() override { fs::remove_all(folder); }

  fs::path folder = fs::temp_directory_path() / ("sartor-files-" + std::to_string(getpid()));
  fs::path file = folder / "arrays";
};

TEST_F(ArrayFiles, WritingToALoadedArrayLeavesItsFile) {
  save_safetensors(file, {{"flag", Array::scalar(true)}, {"w", Array::from<float>({1, 2})}});
  Array w = load_safetensors(file).at("w");
  w.values<float>()[1] = 5;
  EXPECT_EQ(load_array(file, "w").values<float>()[1], 2);
  EXPECT_EQ(w.values<float>()[1], 5);
}

TEST_F(ArrayFiles, LoadedArraysOutliveTheirFilesContent) {
  Array large = Array::from(std::vector<float>(1 << 19, 3));
  save_safetensors(file, {{"w", large}});
  std::vector loaded{load_safetensors(file).at("w"), load_arrays(file).at("w"), load_array(file)};
  fs::resize_file(file, 0);
  for (const Array &array : loaded) EXPECT_EQ(array.values<float>().back()++, 3);
}

TEST_F(ArrayFiles, AFileMayBeSavedOverItself) {
  save_safetensors(file, {{"w", Array::from<int32_t>({1, 2})}});
  NamedArrays arrays = load_safetensors(file);
  arrays.set("step", Array::scalar<int64_t>(7));
  save_safetensors(file, arrays);
  EXPECT_EQ(arrays.at("w").values<int32_t>()[1], 2);
  EXPECT_EQ(load_arrays(file).at("step").values<int64_t>()[0], 7);
}

TEST_F(ArrayFiles, AFailedWriteLeavesTheOldFileAlone) {
  save_npy(file, Array::scalar(1.5));
  auto saving = [&](auto save, const std::string &name) {
    return [=, this] { save(file, {{name, Array()}}); };
  };
  EXPECT_THAT(saving(save_safetensors, "__metadata__"), fails_with("the format leaves free"));
  EXPECT_THAT(saving(save_safetensors, "\xff"), fails_with("expected names in UTF-8"));
  EXPECT_THAT(saving(save_npz, std::string(70000, 'a')), fails_with("65531 bytes at most"));
  EXPECT_THAT(saving(save_npz, std::string("a\0b", 3)), fails_with("none that is 0"));
  EXPECT_EQ(load_npy(file).values<double>()[0], 1.5);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(ArrayFiles, EachReaderNamesTheFormatThatItGot) {
  save_npz(file, {{"w", Array()}});
  EXPECT_THAT([&] { load_safetensors(file); }, fails_with(".safetensors file, got a .npz"));
  EXPECT_THAT([&] { load_npy(file); }, fails_with(".npy file, got a .npz"));
  save_safetensors(file, {});
  EXPECT_THAT([&] { load_npz(file); }, fails_with(".npz file, got a .safetensors"));
}

} // namespace
} // namespace sartor
