#include "runtime/language/step_program.h"

#include "support/message.h"
#include "support/shape/shape.h"

namespace sartor {
namespace {

constexpr std::string_view text_file_prefix = "file:";

} // namespace

NamedArrays StepSettings::as_arrays() const {
  NamedArrays arrays{{"slots", Array::scalar(slots)},
                     {"context", Array::scalar(context)},
                     {"short_context", Array::scalar(short_context)},
                     {"end_tokens", Array::from(end_tokens)}};
  if (takes_one_token) arrays.set("takes_one_token", Array::scalar(true));
  for (const auto &[name, text] : text_files)
    arrays.set(message(text_file_prefix, name),
               Array::view(DType::uint8, {std::ssize(text)}, text.data()).copy());
  return arrays;
}

StepSettings StepSettings::of(const Program &program) {
  if (!contains(program.functions(), step::settings_function))
    fail("expected a package that LanguageModel saved, got one with the functions ",
         join(program.functions()));
  NamedArrays arrays = program.run({}, step::settings_function);
  auto number = [&](std::string_view name) {
    return arrays.at(name).reshaped({1}).values<int64_t>()[0];
  };
  std::span<int64_t> ends = arrays.at("end_tokens").values<int64_t>();
  StepSettings settings{
      number("slots"), number("context"), number("short_context"), {ends.begin(), ends.end()}};
  settings.takes_one_token = arrays.find("takes_one_token") != nullptr;
  for (const auto &[name, array] : arrays)
    if (name.starts_with(text_file_prefix))
      settings.text_files[name.substr(text_file_prefix.size())].assign(
          reinterpret_cast<const char *>(array.bytes()), array.byte_size());
  return settings;
}

} // namespace sartor
