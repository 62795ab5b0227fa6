// Builds a linear classifier for any batch size, and runs it on two samples.
#include <sartor/sartor.h>

#include <iostream>

int main() {
  using sartor::Array;
  try {
    sartor::Graph graph;
    sartor::Tensor x = graph.input("x", {"batch", 3});
    sartor::Tensor weights = graph.constant(Array::from<float>({1, 0, 0, 1, 1, -1}, {3, 2}));
    graph.output("probabilities", softmax(matmul(x, weights) * 0.5));

    sartor::Program program = sartor::compile(graph, {.threads = 1});
    auto outputs = program.run({{"x", Array::from<float>({1, 2, 3, 0, 0, 0}, {2, 3})}});
    for (float probability : outputs.at("probabilities").values<float>())
      std::cout << probability << '\n';
  } catch (const sartor::Error &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
