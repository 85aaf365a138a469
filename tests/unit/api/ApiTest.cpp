#include "api/Jit.h"
#include "tests/unit/runtime/Support.h"

#include <dlfcn.h>
#include <thread>

namespace lanewise::test {
namespace {

constexpr DLDevice cpu = {kDLCPU, 0};

std::string specWith(const std::string &keys = "") {
  return R"({"op": "attention", "dtype": "f32", "head_dim": 64)" + keys + "}";
}

testing::AssertionResult refused(lw_status status, const std::string &cause) {
  const std::string message = lw_last_error();
  return testing::AssertionResult(status == LW_BAD_INPUT && message.find(cause) != message.npos)
         << status << ": " << message;
}

TEST(Api, RefusesBadCalls) {
  const std::string spec = specWith();
  lw_kernel *kernel = nullptr;
  EXPECT_TRUE(refused(lw_compile(nullptr, cpu, nullptr, &kernel), "'spec' is null"));
  EXPECT_TRUE(refused(lw_compile(spec.c_str(), cpu, nullptr, nullptr), "'kernel' is null"));
  EXPECT_TRUE(refused(lw_compile(spec.c_str(), {kDLCUDA, 9999}, nullptr, &kernel), "no GPU"));
  EXPECT_TRUE(refused(lw_launch(nullptr, nullptr), "'kernel' is null"));
  const std::array<lw_setting, 2> twice = {{{"stages", 2}, {"stages", 3}}};
  const lw_compile_options options{sizeof options, "mine.json", twice.data(), twice.size()};
  EXPECT_TRUE(refused(lw_compile("{", cpu, &options, &kernel), "mine.json"));
  EXPECT_TRUE(refused(lw_compile(spec.c_str(), cpu, &options, &kernel), "'stages' is given twice"));
  EXPECT_EQ(kernel, nullptr);
  lw_kernel_free(nullptr);
}

TEST(Api, TakesALongerStructWhileItsNewFieldsAreZero) {
  struct {
    lw_compile_options known;
    int64_t added;
  } later{};
  lw_kernel *kernel = nullptr;
  const auto compileEmpty = [&] { return lw_compile("{}", cpu, &later.known, &kernel); };
  EXPECT_TRUE(refused(compileEmpty(), "struct_size is 0"));
  later.known = {sizeof later, "reached the spec"};
  EXPECT_TRUE(refused(compileEmpty(), "reached the spec"));
  later.added = 1;
  EXPECT_TRUE(refused(compileEmpty(), "sets a field"));
}

TEST(Api, KeepsALastErrorForEachThread) {
  EXPECT_THROW(CompiledKernel("{", cpu, "first.json"), Exception);
  std::thread([] {
    EXPECT_STREQ(lw_last_error(), "");
    lw_launch(nullptr, nullptr);
  }).join();
  EXPECT_TRUE(std::string_view(lw_last_error()).starts_with("first.json"));
}

TEST(Api, ExportsNoLlvm) {
  EXPECT_NE(dlvsym(RTLD_DEFAULT, "lw_launch", "LANEWISE_1"), nullptr);
  EXPECT_EQ(dlsym(RTLD_DEFAULT, "_ZN4llvm4errsEv"), nullptr);
  EXPECT_EQ(dlsym(RTLD_DEFAULT, "_ZN4mlir11MLIRContextD1Ev"), nullptr);
}

TEST(Jit, KeysOnAllThatChangesTheCode) {
  const auto key = [](const std::string &keys, const CompileOptions &options = {}) {
    return kernelKey(parseSpec(specWith(keys), keys), options);
  };
  EXPECT_TRUE(key("").starts_with("attention-f32-d64-cpu-"));
  EXPECT_EQ(key(""), key(R"(, "causal": false, "example": {"q_len": 7})"));
  EXPECT_NE(key(R"(, "mask_mod": "kv < q")"), key(R"(, "mask_mod": "kv <= q")"));
  EXPECT_NE(key("", {"cpu", {{"stages", 2}}}), key("", {"cpu", {{"stages", 3}}}));
  EXPECT_NE(kernelKey(MlirText{"", "a"}, {}), kernelKey(MlirText{"", "b"}, {}));
}

TEST(Jit, CompilesOnceForEveryLength) {
  const CompiledKernel first(specWith(), cpu);
  const int64_t compiles = Cache::global().compileCount();
  for (const int64_t length : {1, 77, 300}) {
    std::vector<float> ones(length * 64, 1), result(ones.size());
    const Tensor in(reinterpret_cast<uintptr_t>(ones.data()), DType::F32, {1, 1, length, 64});
    const Tensor out(reinterpret_cast<uintptr_t>(result.data()), DType::F32, {1, 1, length, 64});
    CompiledKernel(specWith(), cpu)
        .launch(Arguments().tensor("q", in).tensor("k", in).tensor("v", in).tensor("out", out));
    EXPECT_NEAR(result.back(), 1, 1e-5);
  }
  EXPECT_EQ(Cache::global().compileCount(), compiles);
}

} // namespace
} // namespace lanewise::test
