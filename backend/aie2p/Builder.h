// Writes a handler in the aie2p dialect, in a style close to assembly.
//
//   Builder b(opBuilder, location, "copy");
//   Value count = b.argument("r"), source = b.argument("p"), result = b.argument("p");
//   b.setAccess({.unordered = true});
//   b.loop(count, {&source, &result}, [&] {
//     Value x = b.emit("vldb x, [p], #i", {&source, 64});
//     b.emit("vst x, [p], #i", {x, &result, 64});
//   }, {.maxStages = 8});
//   b.dispatch();
//
// A handler is one step of a threaded interpreter. On entry the script pointer points at the
// arguments of its command, one word each. The word after them is the next handler's address.
//
// The code generator inserts the copies that ties, tuples and fixed registers call for, removes
// what is unused, and chooses among the slots that can do the same thing (vlda and vldb; padda,
// paddb and padds; the moves). Put constants before a loop: they move in if registers run out.
#pragma once

#include "backend/aie2p/Dialect.h"

#include "mlir/IR/Builders.h"

#include <variant>

namespace deploy::aie2p {

/// The registers of a walk. A step adds `dj` and counts `dc` up, or, once `dc` has reached `dn`,
/// clears it and adds `m`. A 3-D walk has the outer triple between the two.
struct Walk {
  mlir::Value m, dn, dj, dc;
  mlir::Value outerDn, outerDj, outerDc;
};

/// What an instruction reads: a register, an immediate, or the address of a variable that it
/// updates in place (a post-incremented pointer, a part of a FIFO, the counters of a walk).
class Input {
public:
  Input(mlir::Value value) : content(value) {}
  Input(mlir::Value *variable) : content(variable) {}
  Input(Walk *walk) : content(walk) {}
  template <std::integral T>
  Input(T immediate) : content(static_cast<int32_t>(immediate)) {}

private:
  friend class Builder;
  std::variant<mlir::Value, mlir::Value *, Walk *, int32_t> content;
};

/// See aie2p.inst.
struct AccessOptions {
  bool unordered = false;
  std::optional<int> bank;
};

/// See aie2p.loop.
struct LoopOptions {
  int maxStages = 1; ///< Each stage adds about half the body to the code.
  bool maySkip = false;
};

class Builder {
public:
  /// Starts a handler at the insertion point of `outer`.
  Builder(mlir::OpBuilder &outer, mlir::Location location, llvm::StringRef name);
  /// Inserts into an existing handler.
  explicit Builder(mlir::Operation *before);

  /// Takes the form as isa::findForm does, and an input for each operand that is read, from left
  /// to right. Signs, sp and control registers take none: "movx crrnd, #i" has only its immediate.
  /// A FIFO names its registers: "vlda.pop.576 ex, [p0, lf0, r24]". Returns the first result that
  /// is no update in place, or null.
  mlir::Value emit(llvm::StringRef form, llvm::ArrayRef<Input> inputs = {});
  /// The same, but returns all those results.
  llvm::SmallVector<mlir::Value> emitAll(llvm::StringRef form, llvm::ArrayRef<Input> inputs = {});

  /// Types are named by their class: "r", "p", "dj", "x", "dm".
  mlir::Value constant(int32_t value, llvm::StringRef type = "r");
  mlir::Value undefined(llvm::StringRef type);
  /// A copy in a register of another type of the same size, or else of the same type.
  mlir::Value move(mlir::Value value, llvm::StringRef type);
  /// The address of a handler, in a pointer.
  mlir::Value addressOf(llvm::StringRef handler);

  /// l has r, y has x, x has w, dm has cm and bm, cm has bm, and ex has an x and an e. Neither
  /// costs an instruction.
  mlir::Value part(mlir::Value whole, llvm::StringRef type, int index);
  mlir::Value join(llvm::StringRef type, mlir::ValueRange parts);

  /// `carried` lists the variables that the body assigns. Afterwards they hold their last values.
  void loop(mlir::Value count, llvm::ArrayRef<mlir::Value *> carried,
            llvm::function_ref<void()> body, LoopOptions options = {});
  void when(mlir::Value condition, llvm::ArrayRef<mlir::Value *> carried,
            llvm::function_ref<void()> body);

  /// Applies to the loads and stores that follow.
  void setAccess(AccessOptions options) { access = options; }
  /// Applies to the instructions that follow: see `not_before` of aie2p.inst.
  void setNotBefore(std::optional<int> cycle) { notBefore = cycle; }

  /// Loads the command's next word into a scalar register of any type, and steps over it.
  mlir::Value argument(llvm::StringRef type = "r");
  /// The script pointer, for handlers that move it themselves.
  mlir::Value &script() { return scriptPointer; }
  /// Ends the handler with the next command. Every argument must have been read.
  void dispatch();
  /// Ends the handler with a jump.
  void jump(mlir::Value target);

  RegisterType getType(llvm::StringRef name) { return builder.getType<RegisterType>(name); }

private:
  void fillRegion(mlir::Operation *op, llvm::ArrayRef<mlir::Value *> carried,
                  llvm::function_ref<void()> body);

  mlir::OpBuilder builder;
  mlir::Location location;
  mlir::Value scriptPointer;
  AccessOptions access;
  std::optional<int> notBefore;
};

} // namespace deploy::aie2p
