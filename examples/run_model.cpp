// Runs an ONNX model from C++: run_model MODEL.onnx INPUTS.npz OUTPUTS.npz
#include <sartor/sartor.h>

#include <iostream>

int main(int argc, char **argv) {
  if (argc != 4) {
    std::cerr << "usage: run_model MODEL.onnx INPUTS.npz OUTPUTS.npz\n";
    return 2;
  }
  try {
    sartor::Program program = sartor::compile(sartor::load(argv[1]));
    sartor::save_npz(argv[3], program.run(sartor::load_npz(argv[2])));
  } catch (const sartor::Error &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
