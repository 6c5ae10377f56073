// A pass that fails is our fault, unless it refuses the model in so many words.

#include "compiler/Failures.h"

#include "compiler/Passes.h"
#include "midend/array/Refusal.h"
#include "support/Error.h"
#include "support/File.h"

#include "mlir/Parser/Parser.h"
#include "llvm/Support/Program.h"

#include <gmock/gmock.h>

#include <filesystem>

using namespace deploy;
using testing::HasSubstr;

namespace {

/// The frontend never makes a function that holds a scalar op.
constexpr const char *kBroken = R"(
  func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
    %y = arith.addf %x, %x : tensor<4xf32> loc("sum")
    return %y : tensor<4xf32>
  })";

TEST(Failures, ARefusalIsBadInput) {
  mlir::MLIRContext context;
  Failures failures(context);
  array::emitRefusal(mlir::NameLoc::get(mlir::StringAttr::get(&context, "big")), "it is too large");
  EXPECT_THAT([&] { failures.raise(); },
              testing::ThrowsMessage<InputError>(testing::StrEq(R"(node "big": it is too large)")));
}

TEST(Failures, AnyOtherIsInternalAndItsReproducerFailsAlike) {
  mlir::DialectRegistry registry;
  registerDialects(registry);
  mlir::MLIRContext context(registry);
  Failures failures(context);
  auto module = mlir::parseSourceString<mlir::ModuleOp>(kBroken, &context);
  failures.keep(*module, {});
  mlir::PassManager passes(&context);
  addAllPasses(passes, {});
  ASSERT_TRUE(mlir::failed(passes.run(*module)));

  std::string message;
  try {
    failures.raise();
  } catch (const InternalError &error) {
    EXPECT_EQ(error.exitStatus(), 4);
    message = error.what();
  }
  EXPECT_THAT(message, HasSubstr(R"(internal error: node "sum": 'arith.addf' op is not an op)"));
  std::string path = message.substr(message.rfind(' ') + 1);
  TemporaryFolder folder;
  const std::string log = folder.path() / "errors";
  EXPECT_EQ(llvm::sys::ExecuteAndWait(DEPLOY_OPT, {DEPLOY_OPT, "--run-reproducer", path},
                                      /*Env=*/std::nullopt, {std::nullopt, std::nullopt, log}),
            1);
  std::string printed(asText(readFile(log)));
  std::filesystem::remove(path);
  EXPECT_THAT(printed, HasSubstr("'arith.addf' op is not an op"));
}

TEST(Failures, AStrayExceptionIsInternal) {
  mlir::MLIRContext context;
  Failures failures(context);
  EXPECT_THAT([&] { failures.raise(std::out_of_range("map::at")); },
              testing::ThrowsMessage<InternalError>(HasSubstr("map::at")));
}

} // namespace
