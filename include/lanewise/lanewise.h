/* Lanewise's C interface: compile a spec for a device, then launch it on DLPack tensors.
 *
 * Any thread may call any function, and one kernel may be launched from several at once. No
 * exception or abort leaves a call. A struct that starts with `struct_size` may gain fields at its
 * end: zero it, and set `struct_size` to its sizeof. */
#ifndef LANEWISE_LANEWISE_H
#define LANEWISE_LANEWISE_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN: this header is C, and is named like C. */

typedef enum lw_status {
  LW_OK = 0,
  LW_BAD_INPUT = 1,     /* The spec or an argument is wrong, or there is no such device. */
  LW_DEVICE_ERROR = 2,  /* The driver or a kernel failed. */
  LW_INTERNAL_ERROR = 3 /* Lanewise failed on valid input, or ran out of memory. */
} lw_status;

/* A workspace's address is a multiple of this. */
#define LW_WORKSPACE_ALIGNMENT 256

/* One compiled spec. It serves every batch size, head count and length. */
typedef struct lw_kernel lw_kernel;

/* A file of kernels that `lanewise bundle` compiled ahead of time, read into memory. */
typedef struct lw_bundle lw_bundle;

typedef struct lw_setting {
  const char *name;
  int64_t value;
} lw_setting;

typedef struct lw_compile_options {
  size_t struct_size;
  const char *origin;         /* The name that errors in the spec start with; may be NULL. */
  const lw_setting *schedule; /* Overrides of the schedule's fields. */
  size_t schedule_count;
  const lw_bundle *const *bundles; /* Searched along with those that LANEWISE_BUNDLES names. */
  size_t bundle_count;
  int64_t bundles_only; /* If not 0, a spec that is in no bundle is bad input. */
} lw_compile_options;

/* Strides count elements, and NULL strides mean row-major and dense. A bool tensor has type code 6
 * or is uint8; an e4m3 tensor has type code 10. A NULL `tensor` leaves an optional one out. */
typedef struct lw_tensor {
  const char *name;
  const DLTensor *tensor;
} lw_tensor;

enum { LW_SCALAR_INT = 0, LW_SCALAR_FLOAT = 1 };

/* A float scalar takes either type of value. An integer scalar takes only LW_SCALAR_INT. */
typedef struct lw_scalar {
  const char *name;
  int32_t type;
  union {
    int64_t i;
    double f;
  } value;
} lw_scalar;

typedef struct lw_arguments {
  size_t struct_size;
  const lw_tensor *tensors;
  size_t tensor_count;
  const lw_scalar *scalars; /* Those left out take the spec's defaults. */
  size_t scalar_count;
  void *stream;    /* A CUDA or HIP stream; NULL is the default stream. Unused on the CPU. */
  void *workspace; /* On the tensors' device; may hold anything. One launch uses it at a time. */
  size_t workspace_bytes;
} lw_arguments;

/* Finds the JSON text `spec` in a bundle or the cache, or else compiles it, for a kDLCPU, kDLCUDA
 * or kDLROCM device, and loads it there. liblanewise-runtime looks only in bundles. `options` may
 * be NULL. On failure `*kernel` is NULL. */
lw_status lw_compile(const char *spec, DLDevice device, const lw_compile_options *options,
                     lw_kernel **kernel);

/* Reads and checks the whole file. It holds code that will be run, so open only one that you trust.
 * On failure `*bundle` is NULL. */
lw_status lw_bundle_open(const char *path, lw_bundle **bundle);

/* Loads the kernel that the manifest called `name`, for the best target that `device` runs. On
 * failure `*kernel` is NULL. */
lw_status lw_bundle_load(const lw_bundle *bundle, const char *name, DLDevice device,
                         lw_kernel **kernel);

/* Does nothing for NULL. Kernels that were loaded from it stay valid. */
void lw_bundle_free(lw_bundle *bundle);

/* The workspace that a launch with these arguments needs. The tensors' data pointers may be NULL,
 * and the stream and workspace are not read. */
lw_status lw_workspace_size(const lw_kernel *kernel, const lw_arguments *arguments, size_t *bytes);

/* Checks the arguments, then runs the kernel. On a GPU the work is queued on the stream, with no
 * allocation or synchronisation, so a CUDA graph can capture it. On the CPU it is done on return.
 */
lw_status lw_launch(const lw_kernel *kernel, const lw_arguments *arguments);

/* Does nothing for NULL. Queued launches and captured graphs stay valid. */
void lw_kernel_free(lw_kernel *kernel);

/* The cause of this thread's latest failure, or "". Valid until its next failure. */
const char *lw_last_error(void);

/* The library's version, as "major.minor.patch". */
const char *lw_version(void);

/* NOLINTEND */

#ifdef __cplusplus
}
#endif

#endif
