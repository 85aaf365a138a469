/* Runs causal attention from a bundle, with no compiler, and checks the result.
 *
 *     lanewise bundle manifest.json -o kernels.lwb
 *     run_bundle kernels.lwb [cpu|cuda]
 *
 * GPU memory comes straight from the driver, so neither building nor running needs a toolkit. */
#include <lanewise/lanewise.h>

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { Heads = 2, Length = 200, Dim = 64, Count = Heads * Length * Dim };

static uint16_t q[Count], k[Count], v[Count], out[Count];
static DLDevice device = {kDLCPU, 0};

/* The driver's functions return 0 when they succeed. */
static struct {
  int (*allocate)(void **address, size_t bytes);
  int (*upload)(void *to, const void *from, size_t bytes);
  int (*download)(void *to, const void *from, size_t bytes);
} driver;

static void require(int holds, const char *failure) {
  if (!holds) {
    fprintf(stderr, "%s\n", failure);
    exit(1);
  }
}

static void check(lw_status status) { require(status == LW_OK, lw_last_error()); }

static void find(void *library, const char *name, void *function) {
  void *address = dlsym(library, name);
  require(address != NULL, "the driver is too old");
  memcpy(function, (const void *)&address, sizeof address);
}

/* Lanewise has started the driver by now, and works in the card's primary context. */
static void useGpu(void) {
  int (*getCard)(int *, int) = NULL, (*retain)(void **, int) = NULL, (*enter)(void *) = NULL;
  int card = 0;
  void *context = NULL, *library = dlopen("libcuda.so.1", RTLD_NOW);
  require(library != NULL, "there is no NVIDIA driver");
  find(library, "cuDeviceGet", (void *)&getCard);
  find(library, "cuDevicePrimaryCtxRetain", (void *)&retain);
  find(library, "cuCtxSetCurrent", (void *)&enter);
  find(library, "cuMemAlloc_v2", (void *)&driver.allocate);
  find(library, "cuMemcpyHtoD_v2", (void *)&driver.upload);
  find(library, "cuMemcpyDtoH_v2", (void *)&driver.download);
  require(!getCard(&card, 0) && !retain(&context, card) && !enter(context), "cannot use the GPU");
}

static void *allocate(size_t bytes) {
  const size_t whole = (bytes / LW_WORKSPACE_ALIGNMENT + 1) * LW_WORKSPACE_ALIGNMENT;
  void *address = NULL;
  if (device.device_type == kDLCPU)
    address = aligned_alloc(LW_WORKSPACE_ALIGNMENT, whole);
  else
    driver.allocate(&address, whole);
  require(address != NULL, "out of memory");
  return address;
}

static DLTensor onDevice(const uint16_t *values) {
  static int64_t shape[] = {1, Heads, Length, Dim};
  const DLTensor tensor = {allocate(sizeof q), device, 4, {kDLBfloat, 16, 1}, shape, NULL, 0};
  if (device.device_type == kDLCPU)
    memcpy(tensor.data, values, sizeof q);
  else
    require(!driver.upload(tensor.data, values, sizeof q), "cannot copy to the GPU");
  return tensor;
}

/* A bf16 is the upper half of a float. */
static double widen(uint16_t half) {
  const uint32_t bits = (uint32_t)half << 16;
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static void fillRandomly(uint16_t *values, float limit) {
  static uint32_t state = 1;
  for (int i = 0; i < Count; ++i) {
    state = state * 1664525 + 1013904223;
    const float value = limit * ((float)(state >> 8) / (1 << 23) - 1);
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    values[i] = (uint16_t)(bits >> 16);
  }
}

/* Against attention in doubles. A NaN counts as infinitely wrong. */
static double largestError(void) {
  double largest = 0;
  for (int row = 0; row < Heads * Length; ++row) {
    double total = 0, sums[Dim] = {0};
    for (int key = row - row % Length; key <= row; ++key) {
      double score = 0;
      for (int d = 0; d < Dim; ++d)
        score += widen(q[row * Dim + d]) * widen(k[key * Dim + d]);
      const double weight = exp(score / sqrt(Dim));
      total += weight;
      for (int d = 0; d < Dim; ++d)
        sums[d] += weight * widen(v[key * Dim + d]);
    }
    for (int d = 0; d < Dim; ++d) {
      const double error = fabs(widen(out[row * Dim + d]) - sums[d] / total);
      largest = isnan(error) ? INFINITY : fmax(largest, error);
    }
  }
  return largest;
}

int main(int argc, char **argv) {
  const char *where = argc == 3 ? argv[2] : "cpu";
  require((argc == 2 || argc == 3) && (strcmp(where, "cpu") == 0 || strcmp(where, "cuda") == 0),
          "usage: run_bundle BUNDLE [cpu|cuda]");
  device.device_type = strcmp(where, "cuda") == 0 ? kDLCUDA : kDLCPU;

  lw_bundle *bundle = NULL;
  lw_kernel *kernel = NULL;
  check(lw_bundle_open(argv[1], &bundle));
  check(lw_bundle_load(bundle, "causal-bf16-d64", device, &kernel));
  lw_bundle_free(bundle);

  if (device.device_type == kDLCUDA)
    useGpu();
  fillRandomly(q, 2);
  fillRandomly(k, 2);
  fillRandomly(v, 1);
  const DLTensor views[] = {onDevice(q), onDevice(k), onDevice(v), onDevice(out)};
  const lw_tensor tensors[] = {
      {"q", &views[0]}, {"k", &views[1]}, {"v", &views[2]}, {"out", &views[3]}};
  lw_arguments arguments = {.struct_size = sizeof arguments, .tensors = tensors, .tensor_count = 4};
  check(lw_workspace_size(kernel, &arguments, &arguments.workspace_bytes));
  arguments.workspace = allocate(arguments.workspace_bytes);
  check(lw_launch(kernel, &arguments));
  /* A copy waits for the default stream. */
  if (device.device_type == kDLCPU)
    memcpy(out, views[3].data, sizeof out);
  else
    require(!driver.download(out, views[3].data, sizeof out), "the kernel failed");
  lw_kernel_free(kernel);
  if (device.device_type == kDLCPU) {
    for (int i = 0; i < 4; ++i)
      free(views[i].data);
    free(arguments.workspace);
  }

  /* No value exceeds 1, and the weights and the result are each rounded to bf16's 8 bits. */
  const double error = largestError();
  printf("%s: largest error %.5f\n", where, error);
  require(error <= 0x1p-7, "the result is wrong");
  return 0;
}
