#include "sartor/language_model.h"

#include "arrays.h"
#include "program.h"
#include "support/platform/heap_trimmer.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace sartor {

void bind_language_model(nb::module_ &module) {
  auto without_gil = nb::call_guard<nb::gil_scoped_release>();
  nb::class_<LanguageModelOptions>(module, "LanguageModelOptions")
      .def(nb::init<int, int64_t, std::string, std::string, std::string, std::string,
                    std::optional<int64_t>, std::vector<std::string>, bool>(),
           nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none(),
           nb::arg(), nb::arg());
  nb::class_<GenerateOptions>(module, "GenerateOptions")
      .def(nb::init<std::optional<int64_t>, std::optional<double>, int64_t, double, double, double,
                    std::optional<uint64_t>, std::optional<Tokens>>(),
           nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
           nb::arg().none(), nb::arg().none());
  nb::class_<Generation>(module, "Generation")
      .def(
          "next",
          [](Generation &generation) {
            std::vector<std::pair<int64_t, int64_t>> tokens;
            for (const auto &[sequence, id] : generation.next()) tokens.emplace_back(sequence, id);
            return tokens;
          },
          without_gil)
      .def("stop", &Generation::stop, without_gil);
  nb::class_<LanguageModel>(module, "LanguageModel")
      .def(nb::init<std::filesystem::path, LanguageModelOptions>(), without_gil)
      .def("start", &LanguageModel::start)
      .def("logits",
           [](const LanguageModel &model, const Tokens &tokens) {
             Array logits;
             {
               nb::gil_scoped_release release;
               logits = model.logits(tokens);
             }
             return to_numpy(logits);
           })
      .def("save", &LanguageModel::save, without_gil)
      .def("context", &LanguageModel::context)
      .def("vocabulary_size", &LanguageModel::vocabulary_size)
      .def("end_tokens", &LanguageModel::end_tokens)
      .def("tokens_read", &LanguageModel::tokens_read, without_gil)
      .def("text_files", [](const LanguageModel &model) {
        std::vector<std::pair<std::string, nb::bytes>> files;
        for (const auto &[name, text] : model.text_files())
          files.emplace_back(name, nb::bytes(text.data(), text.size()));
        return files;
      });
  module.def("with_trimmed_heap", [](const nb::callable &action) {
    HeapTrimmer trimmer;
    return action();
  });
}

} // namespace sartor
