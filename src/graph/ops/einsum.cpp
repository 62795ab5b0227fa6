#include "sartor/einsum.h"

#include "graph/rules.h"

namespace sartor::ops {
namespace {

constexpr int64_t max_operands = 64;

/// A letter's label is its character code. The axes of an ellipsis count from the end, as -2 and
/// -1, which aligns them for broadcasting and sorts them before the letters.
using Labels = Ints;

/// The letters before and after the ellipsis.
struct Term {
  Labels head, tail;
  bool has_ellipsis = false;

  int64_t letters() const { return std::ssize(head) + std::ssize(tail); }
  Labels labels(int64_t ellipsis_rank) const {
    return joined(head, axis_range(-ellipsis_rank, 0), tail);
  }
};

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
  std::map<int64_t, Dim> sizes;

  Shape shape(const Labels &labels) const {
    Shape result;
    for (int64_t label : labels) result.push_back(sizes.at(label));
    return result;
  }
};

struct Factor {
  Tensor tensor;
  Labels labels;
};

Labels among(Labels labels, const Labels &others) {
  std::erase_if(labels, [&](int64_t label) { return !contains(others, label); });
  return labels;
}

Labels without(Labels labels, const Labels &others) {
  std::erase_if(labels, [&](int64_t label) { return contains(others, label); });
  return labels;
}

Labels either(const Labels &a, const Labels &b) { return joined(a, without(b, a)); }

Ints axes_of(const Labels &wanted, const Labels &labels) {
  Ints axes;
  for (int64_t label : wanted) axes.push_back(std::ranges::find(labels, label) - labels.begin());
  return axes;
}

std::string describe(int64_t label) {
  return label < 0 ? message("axis ", label, " of the ellipsis")
                   : message("label ", static_cast<char>(label));
}

Term parse_term(std::string_view text) {
  Term term;
  for (size_t i = 0; i < text.size(); ++i) {
    char letter = text[i];
    if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      (term.has_ellipsis ? term.tail : term.head).push_back(letter);
    } else if (text.substr(i, 3) == "..." && !term.has_ellipsis) {
      term.has_ellipsis = true;
      i += 2;
    } else {
      fail("a term must have only letters and at most one ellipsis, got ", quote(text));
    }
  }
  return term;
}

/// Records the labels of one operand, and the size that it implies for each label.
void add_input(Equation &equation, std::string_view text, const Tensor &operand) {
  Term term = parse_term(text);
  int64_t unlabelled = operand.rank() - term.letters();
  if (unlabelled < 0 || (unlabelled > 0 && !term.has_ellipsis))
    fail("the term ", quote(text), " needs rank ", term.letters(),
         term.has_ellipsis ? " or more" : "", ", got ", operand.type());
  const Labels &labels = equation.inputs.emplace_back(term.labels(unlabelled));
  Ints first_axes = axes_of(labels, labels);
  for (int64_t axis = 0; axis < operand.rank(); ++axis) {
    const Dim &size = operand.dim(axis);
    std::string rule = message("the sizes of ", describe(labels[axis]), " must be equal");
    if (first_axes[axis] != axis) {
      require_equal(operand.dim(first_axes[axis]), size, rule + " on a diagonal, got {} and {}");
      continue;
    }
    Dim &known = equation.sizes.try_emplace(labels[axis], 1).first->second;
    require({Relation::broadcastable, known, size, rule + " or 1, got {} and {}"});
    known = Dim::broadcast(known, size);
  }
}

Labels implicit_output(const Equation &equation) {
  Labels all;
  for (const Labels &labels : equation.inputs) all = joined(all, labels);
  Labels output;
  for (const auto &[label, size] : equation.sizes)
    if (label < 0 || std::ranges::count(all, label) == 1) output.push_back(label);
  return output;
}

Labels explicit_output(const Equation &equation, std::string_view text) {
  Term term = parse_term(text);
  int64_t ellipsis_rank = std::distance(equation.sizes.begin(), equation.sizes.lower_bound(0));
  if (ellipsis_rank > 0 && !term.has_ellipsis)
    fail("the output must have an ellipsis, as the operands do, got ", quote(text));
  Labels output = term.labels(ellipsis_rank);
  for (int64_t label : output)
    if (!equation.sizes.contains(label) || std::ranges::count(output, label) > 1)
      fail("the output must have labels of the operands, each once, got ", describe(label), " in ",
           quote(text));
  return output;
}

Equation parse_equation(const Einsum &op) {
  std::string text = op.subscripts;
  std::erase(text, ' ');
  size_t arrow = text.find("->");
  std::string terms = text.substr(0, arrow);
  int64_t count = std::ranges::count(terms, ',') + 1;
  if (count > max_operands) fail("expected ", max_operands, " terms at most, got ", count);
  if (count != std::ssize(op.operands))
    fail(quote(op.subscripts), " needs ", count, " operands, got ", op.operands.size());

  Equation equation;
  size_t start = 0;
  for (const Tensor &operand : op.operands) {
    size_t end = terms.find(',', start);
    add_input(equation, terms.substr(start, end - start), operand);
    start = end + 1;
  }
  equation.output = arrow == std::string::npos ? implicit_output(equation)
                                               : explicit_output(equation, text.substr(arrow + 2));
  return equation;
}

/// The factor with one axis for each label, at that label's full size.
Factor with_distinct_labels(Factor factor, const Equation &equation) {
  auto &[x, labels] = factor;
  for (int64_t second = 0; second < std::ssize(labels); ++second) {
    int64_t first = axes_of(labels, labels)[second];
    if (first == second) continue;
    Ints others = without(axis_range(0, x.rank()), {first, second});
    Dim size = x.dim(first);
    Tensor squares = flatten_from(transpose(x, joined(others, Ints{first, second})), -2);
    x = take(squares, iota(graph_of(x), size) * (size + 1), -1);
    labels = permute(labels, joined(others, Ints{first}));
    return with_distinct_labels(factor, equation);
  }
  return {broadcast_to(x, equation.shape(labels)), labels};
}

Factor summed_to(const Factor &factor, const Labels &kept) {
  Ints axes = axes_of(without(factor.labels, kept), factor.labels);
  return {sum(factor.tensor, axes), among(factor.labels, kept)};
}

/// Multiplies two factors, and sums over the labels that are not `kept`.
Factor contract(const Factor &first, const Factor &second, const Labels &kept,
                const Equation &equation) {
  Factor left = summed_to(first, joined(kept, second.labels));
  Factor right = summed_to(second, joined(kept, first.labels));
  Labels shared = among(left.labels, right.labels);
  Labels batch = among(shared, kept);
  Labels inner = without(shared, kept);
  Labels rows = without(left.labels, shared);
  Labels columns = without(right.labels, shared);
  auto as_matrices = [&](const Factor &factor, const Labels &down, const Labels &across) {
    Shape matrix{element_count(equation.shape(down)), element_count(equation.shape(across))};
    return reshape(transpose(factor.tensor, axes_of(joined(batch, down, across), factor.labels)),
                   joined(equation.shape(batch), matrix));
  };
  Tensor a = as_matrices(left, rows, inner);
  Tensor b = as_matrices(right, inner, columns);
  Labels labels = joined(batch, rows, columns);
  return {reshape(inner.empty() ? a * b : batch_matmul(a, b), equation.shape(labels)), labels};
}

/// The labels that are still needed after contracting factors `a` and `b`.
Labels needed_after(const std::vector<Factor> &factors, size_t a, size_t b, Labels needed) {
  for (size_t i = 0; i < factors.size(); ++i)
    if (i != a && i != b) needed = either(needed, factors[i].labels);
  return needed;
}

std::pair<size_t, size_t> cheapest_pair(const std::vector<Factor> &factors,
                                        const Equation &equation) {
  constexpr double symbolic_size = 64; // A guess; it affects only the contraction order.
  std::map<int64_t, int> uses;
  for (int64_t label : equation.output) ++uses[label];
  for (const Factor &factor : factors)
    for (int64_t label : factor.labels) ++uses[label];
  std::map<double, std::pair<size_t, size_t>> pairs;
  for (size_t b = 1; b < factors.size(); ++b)
    for (size_t a = 0; a < b; ++a) {
      Labels both = joined(factors[a].labels, factors[b].labels);
      double elements = 1;
      for (int64_t label : either(factors[a].labels, factors[b].labels)) {
        const Dim &size = equation.sizes.at(label);
        if (uses[label] > std::ranges::count(both, label))
          elements *= size.is_constant() ? static_cast<double>(size.value()) : symbolic_size;
      }
      pairs.try_emplace(elements, a, b);
    }
  return pairs.begin()->second;
}

} // namespace

TensorType Einsum::infer() const {
  Equation equation = parse_equation(*this);
  return {operands[0].dtype(), equation.shape(equation.output)};
}

Tensor Einsum::decompose() const {
  Equation equation = parse_equation(*this);
  std::vector<Factor> factors;
  factors.reserve(operands.size());
  for (size_t i = 0; i < operands.size(); ++i)
    factors.push_back(with_distinct_labels({operands[i], equation.inputs[i]}, equation));
  while (factors.size() > 1) {
    auto [a, b] = cheapest_pair(factors, equation);
    Labels kept = needed_after(factors, a, b, equation.output);
    factors[a] = contract(factors[a], factors[b], kept, equation);
    factors.erase(factors.begin() + static_cast<int64_t>(b));
  }
  Factor result = summed_to(factors[0], equation.output);
  return transpose(result.tensor, axes_of(equation.output, result.labels));
}

} // namespace sartor::ops

sartor::Tensor sartor::einsum(const std::string &subscripts, const std::vector<Tensor> &operands,
                              std::source_location site) {
  return call_builder({ops::Einsum::def,
                       {{operands.begin(), operands.end()}},
                       {subscripts},
                       {},
                       {},
                       describe_site(site)})[0];
}
