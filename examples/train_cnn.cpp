// Trains a small CNN on Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; MIT licence), which Debian
// ships as dataset-fashion-mnist:
//
//   train_cnn /usr/share/datasets/fashion-mnist OUT_FOLDER STEPS
//
// It goes on from the checkpoint in OUT_FOLDER, and leaves model.onnx there. Under mpirun, the
// processes share out each batch.
#include <sartor/sartor.h>

#include <iomanip>
#include <iostream>
#include <random>
#include <zlib.h>

namespace {

using namespace sartor;
namespace fs = std::filesystem;

constexpr int64_t side = 28, classes = 10, batch_size = 64, steps_per_report = 50;

std::vector<uint8_t> read_idx(const fs::path &path, int64_t header_bytes) {
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (!file || gzseek(file.get(), header_bytes, SEEK_SET) < 0)
    throw Error(path.string() + ": expected a file of Fashion-MNIST, got none");
  std::vector<uint8_t> bytes, block(1 << 16);
  for (int count = 0; (count = gzread(file.get(), block.data(), block.size())) > 0;)
    bytes.insert(bytes.end(), block.begin(), block.begin() + count);
  return bytes;
}

struct DataSet {
  DataSet(const fs::path &folder, const std::string &name)
      : pixels(read_idx(folder / (name + "-images-idx3-ubyte.gz"), 16)),
        labels(read_idx(folder / (name + "-labels-idx1-ubyte.gz"), 8)) {
    if (labels.empty() || pixels.size() != labels.size() * side * side)
      throw Error(folder.string() + ": expected a whole image for each label of " + name);
  }

  NamedArrays batch(int64_t first, int64_t count) const {
    Array images = Array::empty(DType::uint8, {count, 1, side, side});
    Array wanted = Array::empty(DType::uint8, {count});
    for (int64_t i = 0; i < count; ++i) {
      size_t sample = (first + i) % labels.size();
      std::copy_n(&pixels[sample * side * side], side * side,
                  &images.values<uint8_t>()[i * side * side]);
      wanted.values<uint8_t>()[i] = labels[sample];
    }
    return {{"images", images}, {"labels", wanted}};
  }

  std::vector<uint8_t> pixels, labels;
};

/// The layers, which make their variables the first time that they are built.
class Network {
public:
  explicit Network(Graph graph) : graph_(std::move(graph)) {}

  Tensor logits(const Tensor &images, bool is_training) {
    Tensor x = astype(images, DType::float32) / 255;
    x = block("first", x, 16, is_training);
    x = flatten(block("second", x, 32, is_training), 1);
    if (is_training) {
      Tensor random = graph_.random_variable("random", 1);
      std::vector<Tensor> drawn = dropout(random, x, 0.2);
      graph_.assign(random, drawn[1]);
      x = drawn[0];
    }
    Tensor product = matmul(x, weight("head.weights", {x.dim(1).value(), classes}, 0, 0.02));
    return product + weight("head.bias", {classes}, 0, 0);
  }

  std::vector<Tensor> weights;

private:
  Tensor block(const std::string &name, Tensor x, int64_t channels, bool is_training) {
    x = conv(x, weight(name + ".filters", {channels, x.dim(1).value(), 3, 3}, 0, 0.1), {},
             {.pads = {1, 1, 1, 1}});
    Tensor scale = weight(name + ".scale", {channels}, 1, 0);
    Tensor bias = weight(name + ".bias", {channels}, 0, 0);
    Tensor mean = variable(name + ".mean", {channels}, 0, 0);
    Tensor variance = variable(name + ".variance", {channels}, 1, 0);
    if (is_training) {
      std::vector<Tensor> normed = batch_norm_training(x, scale, bias, mean, variance);
      graph_.assign(mean, normed[1]);
      graph_.assign(variance, normed[2]);
      x = normed[0];
    } else {
      x = batch_norm(x, scale, bias, mean, variance);
    }
    return max_pool(relu(x), {2, 2}, {.strides = {2, 2}});
  }

  Tensor variable(const std::string &name, const std::vector<int64_t> &shape, double centre,
                  double spread) {
    if (!variables_.contains(name)) {
      Array initial = Array::empty(DType::float32, shape);
      for (float &value : initial.values<float>())
        value = static_cast<float>(centre + spread * normal_(random_));
      variables_[name] = graph_.variable(name, initial);
    }
    return variables_.at(name);
  }

  Tensor weight(const std::string &name, const std::vector<int64_t> &shape, double centre,
                double spread) {
    if (!variables_.contains(name)) weights.push_back(variable(name, shape, centre, spread));
    return variables_.at(name);
  }

  Graph graph_;
  std::map<std::string, Tensor> variables_;
  // NOLINTNEXTLINE(bugprone-random-generator-seed): every process must start from the same weights.
  std::mt19937 random_{1};
  std::normal_distribution<double> normal_;
};

/// The main function trains, "predict" gives logits, and "evaluate" the accuracy.
Graph build() {
  Graph graph;
  Network network(graph);
  Tensor images = graph.input("images", {Dim("batch"), 1, side, side}, DType::uint8);
  Tensor labels = astype(graph.input("labels", {Dim("batch")}, DType::uint8), DType::int64);

  Tensor loss = softmax_cross_entropy(network.logits(images, true), labels);
  std::vector<Tensor> slopes = gradients(loss, network.weights);
  for (Tensor &slope : slopes) slope = all_reduce(slope, "mean");
  graph.output("loss", all_reduce(loss, "mean"));
  Tensor step = graph.variable("step", Array::scalar<int64_t>(0));
  graph.assign(step, step + 1);
  adamw(graph, network.weights, clip_by_global_norm(slopes, 5), 2e-3);

  Tensor logits = network.logits(images, false);
  graph.function("predict").output("logits", logits);
  graph.function("evaluate")
      .output("accuracy", mean(astype(equal(argmax(logits, 1), labels), DType::float32)));
  return graph;
}

void train(const fs::path &data, const fs::path &out, int64_t steps) {
  DataSet training(data, "train"), held_out(data, "t10k");
  Graph graph = build();
  Program program = compile(graph);
  fs::create_directories(out);
  fs::path checkpoint = out / "checkpoint.safetensors";
  if (fs::exists(checkpoint)) load_checkpoint(program, checkpoint);

  int64_t share = batch_size / mpi_size();
  // The batch follows from the step, which the checkpoint holds.
  for (int64_t step = program.variable("step").values<int64_t>()[0] + 1; step <= steps; ++step) {
    Array loss =
        program.run(training.batch((step - 1) * batch_size + mpi_rank() * share, share)).at("loss");
    if (mpi_rank() != 0 || (step % steps_per_report != 0 && step != steps)) continue;
    save_checkpoint(program, checkpoint);
    Array accuracy = program.run(held_out.batch(0, 1000), "evaluate").at("accuracy");
    std::cout << std::fixed << std::setprecision(3) << "step " << step << " of " << steps
              << "  loss " << loss.values<float>()[0] << "  held-out accuracy "
              << accuracy.values<float>()[0] << '\n'
              << std::flush;
  }
  if (mpi_rank() == 0)
    export_graph(graph, "onnx", out / "model.onnx",
                 {.variables = program.variables(), .function = "predict"});
}

} // namespace

int main(int argc, char **argv) {
  char *end = nullptr;
  int64_t steps = argc == 4 ? std::strtoll(argv[3], &end, 10) : 0;
  if (steps < 1 || *end != '\0') {
    std::cerr << "usage: train_cnn DATA_FOLDER OUT_FOLDER STEPS\n";
    return 2;
  }
  try {
    train(argv[1], argv[2], steps);
  } catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
