/* The C ABI from C: one query on two keys, whose scores a scalar sets. */
#include <lanewise/lanewise.h>

#include <math.h>
#include <stdio.h>
#include <string.h>

#define EXPECT(condition)                                                                          \
  if (!(condition)) {                                                                              \
    fprintf(stderr, "line %d: %s\nlast error: %s\n", __LINE__, #condition, lw_last_error());       \
    return 1;                                                                                      \
  }

enum { Dim = 64 };

static DLTensor view(float *data, int64_t *shape) {
  const DLTensor tensor = {data, {kDLCPU, 0}, 4, {kDLFloat, 32, 1}, shape, NULL, 0};
  return tensor;
}

int main(void) {
  const char *spec = "{\"op\": \"attention\", \"dtype\": \"f32\", \"head_dim\": 64,"
                     " \"score_mod\": \"score + kv * lift\", \"scalars\": {\"lift\": 0.0}}";
  float query[Dim] = {0}, keys[2 * Dim] = {0}, values[2 * Dim] = {0}, result[Dim] = {0};
  int64_t oneRow[] = {1, 1, 1, Dim}, twoRows[] = {1, 1, 2, Dim};
  const DLTensor q = view(query, oneRow), out = view(result, oneRow);
  const DLTensor k = view(keys, twoRows), v = view(values, twoRows);
  const lw_tensor tensors[] = {{"q", &q}, {"k", &k}, {"v", &v}, {"out", &out}, {"lse", NULL}};
  const lw_scalar lift = {"lift", LW_SCALAR_FLOAT, {.f = log(3)}};
  lw_arguments arguments = {.struct_size = sizeof arguments, .tensors = tensors, .tensor_count = 5};
  lw_kernel *kernel = NULL;
  size_t bytes = 1;
  values[Dim] = 8;

  EXPECT(lw_compile(spec, q.device, NULL, &kernel) == LW_OK)
  EXPECT(lw_workspace_size(kernel, &arguments, &bytes) == LW_OK && bytes == 0)
  EXPECT(lw_launch(kernel, &arguments) == LW_OK && fabsf(result[0] - 4) < 1e-5F)
  arguments.scalars = &lift;
  arguments.scalar_count = 1;
  EXPECT(lw_launch(kernel, &arguments) == LW_OK && fabsf(result[0] - 6) < 1e-5F)
  arguments.tensor_count = 3;
  EXPECT(lw_launch(kernel, &arguments) == LW_BAD_INPUT)
  EXPECT(strcmp(lw_last_error(), "tensor 'out' is missing") == 0)
  lw_kernel_free(kernel);
  return 0;
}
