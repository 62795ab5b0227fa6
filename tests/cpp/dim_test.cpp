#include "errors.h"
#include "support/integer.h"
#include "support/shape/dim_parser.h"
#include "support/shape/polynomial.h"
#include "support/shape/shape.h"

#include <random>

namespace sartor {
namespace {

TEST(Dim, HasOneFormForEqualExpressions) {
  Dim n = "n";
  Dim m = "m";
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ(n * m * 384 / (m * 12), n * 32);
  EXPECT_EQ((n * m + m) / (n + 1), m);
  EXPECT_EQ(((n + 1) / 2 + 1) / 2, (n + 3) / 4);
  EXPECT_EQ((n * 4 + 3) % 4, 3);
  EXPECT_EQ(Dim::max(n - 0, 0), n);
  EXPECT_EQ(Dim::min(Dim::min(n, 512), n), Dim::min(512, n));
  EXPECT_EQ(Dim::broadcast(n, Dim::broadcast(m, n)), Dim::broadcast(m, n));
  EXPECT_EQ(Dim::broadcast(n, Dim::min(n, 512)), n);
  EXPECT_NE(Dim::broadcast(n, m), n);
}

TEST(Dim, ReadsBackTheExtremeNumbers) {
  Dim n = "n";
  Shape shape{INT64_MIN, INT64_MAX, n + INT64_MIN, n * INT64_MIN + 1, Dim("m") + n * INT64_MIN};
  EXPECT_EQ(parse_shape(to_text(shape)), shape);
}

TEST(Dim, KeepsAnyNameAsText) {
  Shape shape{"past + 1", "a\"b\\\n", Dim("2x") * "min", (Dim("h") - 3) / 2};
  EXPECT_EQ(shape[0].symbol(), "past + 1");
  EXPECT_EQ(parse_shape(to_text(shape)), shape);
}

TEST(Dim, RefusesOverflowAndBadText) {
  EXPECT_THAT([] { return Dim(INT64_MAX) * 2; }, fails_with("exceeds 64 bits"));
  EXPECT_THAT([] { parse_shape("[n +]"); }, fails_with("expected a size"));
  EXPECT_THAT([] { parse_shape("[" + std::string(5000, '(')); }, fails_with("nest"));
}

/// An expression, beside its value as plain arithmetic gives it.
struct Sample {
  Dim dim;
  int64_t value;
};

Sample random_sample(std::mt19937 &random, const Bindings &bindings, int depth) {
  auto small = static_cast<int64_t>(random() % 9) - 3;
  if (depth == 0) {
    auto symbol = std::next(bindings.begin(), random() % 2);
    return random() % 3 == 0 ? Sample{small, small} : Sample{symbol->first, symbol->second};
  }
  Sample a = random_sample(random, bindings, depth - 1);
  Sample b = random_sample(random, bindings, static_cast<int>(random() % depth));
  switch (random() % 7) {
  case 0: return {a.dim + b.dim, a.value + b.value};
  case 1: return {a.dim - b.dim, a.value - b.value};
  case 2: return {a.dim * b.dim, a.value * b.value};
  case 3: return b.value == 0 ? a : Sample{a.dim / b.dim, floor_divide(a.value, b.value)};
  case 4: return small == 0 ? a : Sample{a.dim / small, floor_divide(a.value, small)};
  case 5: return {Dim::min(a.dim, b.dim), std::min(a.value, b.value)};
  default: return {Dim::max(a.dim, b.dim), std::max(a.value, b.value)};
  }
}

TEST(Dim, SimplifiesAndProvesOnlyWhatIsTrue) {
  std::mt19937 random(1); // NOLINT(bugprone-random-generator-seed): tests must repeat.
  for (int i = 0; i < 20000; ++i) {
    Bindings bindings{{"n", i % 7}, {"m", i % 5}};
    Sample a = random_sample(random, bindings, 3);
    Sample b = random_sample(random, bindings, 2);
    ASSERT_EQ(a.dim.substitute(bindings).value(), a.value) << a.dim.str();
    ASSERT_EQ(parse_shape(to_text(Shape{a.dim}))[0].substitute(bindings), a.value) << a.dim.str();
    ASSERT_TRUE(!provably_at_most(a.dim, b.dim) || a.value <= b.value)
        << a.dim.str() << " " << b.dim.str();
  }
}

} // namespace
} // namespace sartor
