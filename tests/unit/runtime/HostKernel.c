#include <stdint.h>
#include <string.h>

const int64_t primes[] = {2, 3, 5, 7};
/* A table of addresses needs 64-bit relocations. */
const int64_t *const table[] = {&primes[0], &primes[1], &primes[2], &primes[3]};

/* Row `block` of out = that row of x * primes[block % 4] + shift, by way of the scratch. */
void scale(const uint64_t *args, int32_t block, int32_t blocks, void *scratch) {
  const uint64_t width = args[2];
  int64_t *row = scratch;
  memcpy(row, (const int64_t *)args[0] + block * width, width * sizeof *row);
  for (uint64_t i = 0; i < width; ++i)
    row[i] = row[i] * *table[block % 4] + (int64_t)args[3];
  memmove((int64_t *)args[1] + block * width, row, width * sizeof *row);
}
