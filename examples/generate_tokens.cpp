// Greedy generation from a package that `LanguageModel::save` wrote, with the runtime alone.
#include <sartor/language_model.h>

#include <iostream>

int main(int argc, char **argv) try {
  if (argc < 4) {
    std::cerr << "usage: generate_tokens PACKAGE COUNT TOKEN...\n";
    return 2;
  }
  sartor::LanguageModel model(sartor::load_program(argv[1]));
  sartor::Tokens prompt;
  for (int i = 3; i < argc; ++i) prompt.push_back(std::stoll(argv[i]));

  model.generate(prompt, {.max_tokens = std::stoll(argv[2])}, [](int64_t token) {
    std::cout << token << '\n' << std::flush;
    return true;
  });
  return 0;
} catch (const std::exception &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
