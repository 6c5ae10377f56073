// What an instruction does in one cycle of the pipeline, and how a C++ function becomes that.
#pragma once

#include "emulator/core/RegisterFile.h"
#include "xdna/isa/Timing.h"

#include <tuple>

namespace deploy::emulator {

/// An operand of an action.
struct Value {
  enum class Kind : uint8_t { Register, Latch, Constant };

  Kind kind = Kind::Constant;
  Extent extent; ///< A latch's counts from the start of its bundle's frame.
  /// When and by which path a register is read or written; for a latch, when it is filled.
  xdna::isa::Access access;
};

/// Says how undefined bits pass from the inputs to the outputs. Undefined.h has the choices.
struct Spread {
  Handler run = nullptr;
  /// The meaning depends on the rule: a number of lanes, or of inputs that are data.
  uint32_t count = 0;
  /// There are half as many lanes if the last input has one of these bits set.
  uint32_t wideModeBits = 0;
};

struct Action {
  enum class Kind : uint8_t {
    Compute, ///< A function of its inputs.
    Capture, ///< Copies a register to a latch, for a later cycle of its instruction.
    Commit,  ///< Copies a result from its latch to its register.
    Load,    ///< Reads the data memory.
    Store,   ///< Writes the data memory.
    Request, ///< Needs the array, so the block ends with its cycle.
  };

  Kind kind = Kind::Compute;
  int cycle = 1;
  Handler run = nullptr;
  Spread spread;
  int outputCount = 0;
  std::vector<Value> operands; ///< The outputs, then the inputs.
  /// For messages.
  uint32_t address = 0;
  const xdna::isa::Instruction *instruction = nullptr;
};

/// True if the host has AVX2, unless the environment sets DEPLOY_NO_AVX2. Either way gives the same
/// bits.
bool useAvx2();

/// A function that is ready to be a micro-operation.
struct Function {
  Handler run = nullptr;
  std::vector<uint32_t> operandBytes;
};

namespace detail {

template <typename... Parameters>
struct Signature {
  static std::vector<uint32_t> operandBytes() { return {sizeof(Parameters)...}; }

  template <typename Callable>
  static void call(Callable callable, Machine &machine, const MicroOp &op) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      callable(machine.at<std::remove_cvref_t<Parameters>>(op.operands[I])...);
    }(std::index_sequence_for<Parameters...>());
  }
};

template <auto F, typename Type = decltype(F)>
struct Binding;

template <auto F, typename... Parameters>
struct Binding<F, void (*)(Parameters...)> : Signature<Parameters...> {
  static void run(Machine &machine, const MicroOp &op) {
    Binding::call([](auto &...operands) { F(operands...); }, machine, op);
  }
};

/// What a function may take first, if its operands are not enough.
struct Context {
  Machine &machine;
  const MicroOp &op;
};

template <auto F, typename... Parameters>
struct Binding<F, void (*)(Context, Parameters...)> : Signature<Parameters...> {
  static void run(Machine &machine, const MicroOp &op) {
    Binding::call([&](auto &...operands) { F({machine, op}, operands...); }, machine, op);
  }
};

template <auto F>
[[gnu::flatten]] void runPortable(Machine &machine, const MicroOp &op) {
  Binding<F>::run(machine, op);
}

#ifdef __x86_64__
template <auto F>
[[gnu::flatten, gnu::target("avx2")]] void runAvx2(Machine &machine, const MicroOp &op) {
  Binding<F>::run(machine, op);
}
#endif

} // namespace detail

using detail::Context;

/// Binds `void f(Output &..., Input...)`, whose parameters are the operands in order. An output may
/// be the same register as an input, so a function reads a lane before it writes that lane.
template <auto F>
Function scalar() {
  return {detail::runPortable<F>, detail::Binding<F>::operandBytes()};
}

/// The same for a function over lanes, which is compiled a second time for AVX2.
template <auto F>
Function vectorised() {
#ifdef __x86_64__
  if (useAvx2())
    return {detail::runAvx2<F>, detail::Binding<F>::operandBytes()};
#endif
  return scalar<F>();
}

/// `Bytes` of a vector register, seen as lanes of type T.
template <typename T, size_t Bytes = 64>
using Lanes = std::array<T, Bytes / sizeof(T)>;
template <size_t Bytes>
using Raw = std::array<uint8_t, Bytes>;

/// Copies a power of two from 4 to 256 bytes.
Function copyFunction(uint32_t bytes);

} // namespace deploy::emulator
