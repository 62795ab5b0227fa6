// One time step of a recurrent cell, forward and backward. The formulas are written once, for a
// "machine" that either builds graph ops (decompose.cpp) or emits a kernel's code.
#pragma once

#include "graph/ops/gate_activation.h"

namespace sartor {

/// The arrays that a step reads and writes. Each holds one or more slots of [batch, units].
enum class CellArray : uint8_t {
  /// The hidden state and an LSTM's cell state, before and after the step.
  previous,
  next,
  /// What the backward step needs. See `lstm_slot` and `gru_slot`.
  gates,
  /// The input's and the hidden state's contributions to each gate.
  projected,
  products,
  peepholes,
  candidate_bias,
  /// The gradient of the step's output, and of the states from later steps.
  dy,
  carried,
  /// The gradients of `projected` and of `products`. Only in a GRU that resets after its matmul are
  /// they two arrays.
  dprojected,
  dproducts,
};

struct CellSlot {
  CellArray array;
  int64_t index = 0;

  auto operator<=>(const CellSlot &) const = default;
};

namespace lstm_slot {
enum Gate : uint8_t { input, output, forget, candidate };
}
namespace gru_slot {
/// `kept` is the candidate's product before the reset gate scales it, or in the other form, the
/// scaled hidden state.
enum : uint8_t { update, reset, candidate, kept };
} // namespace gru_slot

/// A matmul of `left` with the recurrent weights of `gates` gates, from `first_gate` on.
struct CellProduct {
  CellSlot left;
  int64_t first_gate, gates;
};

struct RecurrentCell {
  enum class Kind : uint8_t { rnn, gru, gru_reset_after, lstm };

  /// Takes the attributes `cell` and `activations` of a `recurrence_core`.
  RecurrentCell(const std::string &name, std::string_view activation_list);

  int64_t gates() const { return kind == Kind::rnn ? 1 : kind == Kind::lstm ? 4 : 3; }
  int64_t states() const { return kind == Kind::lstm ? 2 : 1; }
  int64_t saved_gates() const { return kind == Kind::rnn ? 0 : 4; }
  /// The matmuls of a forward step, in order.
  std::vector<CellProduct> products() const;

  Kind kind;
  std::vector<GateActivation> activations;
  bool has_peepholes = false, saves_gates = false;
  /// The limit of each pre-activation, or 0 for none.
  double clip = 0;
};

/// A `Machine` has a value type `T` with the operators +, - and *, and these members:
///
///   for_units(body)          runs `body`, in which values stand for any part of [batch, units]
///   load(slot), store(slot, x), zero()
///   if_active(x, other)      `x` for the sequences that take this step, and otherwise what the
///                            optional slot `other` holds, or 0
///   activate(f, x), clipped(x, limit)
///   if_positive(margin, x)   0 where margin <= 0, and otherwise `x`
///   multiply(product)        sets `products`, from slot 0 on, to left @ weights.T
///   multiply_back(product, array)
///                            multiplies the product's slots of `dproducts` by its weights. Adds
///                            that to slot 0 of `carried`, or sets slot 0 of `products` to it.
template <typename Machine>
class CellStep {
public:
  CellStep(const RecurrentCell &cell, Machine &machine) : cell_(cell), m_(machine) {}

  void forward() {
    std::vector<CellProduct> matmuls = cell_.products();
    m_.multiply(matmuls[0]);
    m_.for_units([&] {
      if (cell_.kind == Kind::rnn) return advance(0, activate(0, sum_for(0)));
      if (cell_.kind == Kind::lstm) return lstm();
      gru_gates();
    });
    if (cell_.kind != Kind::gru) return;
    m_.multiply(matmuls[1]);
    m_.for_units([&] {
      T update = load(gates, gru_slot::update);
      gru_state(update, load(products, 0));
    });
  }

  /// Needs a cell without `clip`, since it finds each slope from the activation's result.
  void backward() {
    std::vector<CellProduct> matmuls = cell_.products();
    m_.for_units([&] {
      T from_output = load(dy, 0);
      T dhidden = from_output + load(carried, 0);
      if (cell_.kind == Kind::lstm)
        lstm_backward(dhidden);
      else if (cell_.kind == Kind::rnn)
        put(dprojected, 0, through(0, load(next, 0), dhidden));
      else
        return gru_backward(dhidden);
      carry(0, m_.zero());
    });
    if (cell_.kind == Kind::gru) {
      m_.multiply_back(matmuls[1], products);
      m_.for_units([&] { reset_backward(); });
    }
    m_.multiply_back(matmuls[0], carried);
  }

private:
  using T = typename Machine::T;
  using Kind = RecurrentCell::Kind;
  using enum CellArray;

  T load(CellArray array, int64_t index) { return m_.load({array, index}); }
  void put(CellArray array, int64_t index, const T &x) {
    m_.store({array, index}, m_.if_active(x, std::nullopt));
  }
  void advance(int64_t state, const T &x) {
    m_.store({next, state}, m_.if_active(x, CellSlot{previous, state}));
  }
  void carry(int64_t state, const T &gradient) {
    m_.store({carried, state}, m_.if_active(gradient, CellSlot{carried, state}));
  }
  T save(int64_t slot, const T &x) {
    if (cell_.saves_gates) put(gates, slot, x);
    return x;
  }

  T sum_for(int64_t gate) {
    T product = load(products, gate);
    return product + load(projected, gate);
  }
  T activate(size_t number, const T &x) {
    return m_.activate(cell_.activations[number], cell_.clip > 0 ? m_.clipped(x, cell_.clip) : x);
  }
  /// The gradient of an activation's argument, from its result `y` and that result's gradient.
  T through(size_t number, const T &y, const T &gradient) {
    const GateActivation &f = cell_.activations[number];
    if (f.name == "sigmoid") return gradient * (y * (1 - y));
    if (f.name == "tanh") return gradient * (1 - y * y);
    if (f.name == "relu") return m_.if_positive(y, gradient);
    T sloped = m_.if_positive(y, gradient * f.parameters[0]);
    return m_.if_positive(1 - y, sloped);
  }
  /// `total`, plus `x` weighed by a gate's peephole.
  T with_peephole(const T &total, int64_t gate, const T &x) {
    return cell_.has_peepholes ? total + load(peepholes, gate) * x : total;
  }

  void lstm() {
    using enum lstm_slot::Gate;
    auto gate = [&](int64_t slot, const T &state) {
      return save(slot, activate(0, with_peephole(sum_for(slot), slot, state)));
    };
    T before = load(previous, 1);
    T share = gate(input, before);
    T kept = gate(forget, before) * before;
    T after = kept + share * save(candidate, activate(1, sum_for(candidate)));
    T shown = gate(output, after);
    advance(1, after);
    advance(0, shown * m_.activate(cell_.activations[2], after));
  }

  void lstm_backward(const T &dhidden) {
    using enum lstm_slot::Gate;
    T shown = load(gates, output), share = load(gates, input), kept = load(gates, forget);
    T fresh = load(gates, candidate);
    T squashed = m_.activate(cell_.activations[2], load(next, 1));
    T doutput = through(0, shown, dhidden * squashed);
    T from_later = load(carried, 1);
    T dcell = with_peephole(from_later + through(2, squashed, dhidden * shown), output, doutput);
    T dinput = through(0, share, dcell * fresh);
    T dforget = through(0, kept, dcell * load(previous, 1));
    put(dprojected, input, dinput);
    put(dprojected, output, doutput);
    put(dprojected, forget, dforget);
    put(dprojected, candidate, through(1, fresh, dcell * share));
    carry(1, with_peephole(with_peephole(dcell * kept, input, dinput), forget, dforget));
  }

  void gru_gates() {
    T update = activate(0, sum_for(gru_slot::update));
    T reset = save(gru_slot::reset, activate(0, sum_for(gru_slot::reset)));
    if (cell_.kind == Kind::gru) {
      // The second half of the step reads these.
      put(gates, gru_slot::update, update);
      return put(gates, gru_slot::kept, reset * load(previous, 0));
    }
    save(gru_slot::update, update);
    T product = load(products, gru_slot::candidate);
    gru_state(update, reset * save(gru_slot::kept, product + load(candidate_bias, 0)));
  }

  void gru_state(const T &update, const T &product) {
    T candidate = activate(1, product + load(projected, gru_slot::candidate));
    save(gru_slot::candidate, candidate);
    T fresh = (1 - update) * candidate;
    advance(0, fresh + update * load(previous, 0));
  }

  void gru_backward(const T &dhidden) {
    T update = load(gates, gru_slot::update), candidate = load(gates, gru_slot::candidate);
    T dupdate = through(0, update, dhidden * (load(previous, 0) - candidate));
    T dcandidate = through(1, candidate, dhidden * (1 - update));
    put(dprojected, gru_slot::update, dupdate);
    put(dprojected, gru_slot::candidate, dcandidate);
    carry(0, dhidden * update);
    if (cell_.kind == Kind::gru) return;
    T reset = load(gates, gru_slot::reset);
    T dreset = through(0, reset, dcandidate * load(gates, gru_slot::kept));
    put(dprojected, gru_slot::reset, dreset);
    put(dproducts, gru_slot::update, dupdate);
    put(dproducts, gru_slot::reset, dreset);
    put(dproducts, gru_slot::candidate, dcandidate * reset);
  }

  /// For a GRU that resets before its matmul, once `products` has the gradient of `kept`.
  void reset_backward() {
    T dkept = load(products, 0), reset = load(gates, gru_slot::reset);
    put(dprojected, gru_slot::reset, through(0, reset, dkept * load(previous, 0)));
    T so_far = load(carried, 0);
    carry(0, so_far + dkept * reset);
  }

  const RecurrentCell &cell_;
  Machine &m_;
};

} // namespace sartor
