#include "templates/Kit/Ir/Ring.h"
#include "tests/tile/TileTest.h"

namespace lanewise {
namespace {

constexpr int blocks = 6;

/// Its sums round, so they depend on their order.
float inexact(int ticket, int row, int col) {
  return static_cast<float>(scattered(1, 1000)(row, col)) * (1.1F + static_cast<float>(ticket));
}

double orderedSum(int row, int col) {
  volatile float sum = 0; // Each term is rounded before it is added.
  for (int ticket = 0; ticket < blocks; ++ticket) {
    const volatile float term = inexact(ticket, row, col);
    sum = sum + term;
  }
  return sum;
}

Elements always(double value) {
  return [=](int, int) { return value; };
}

class Stores : public TileTest {
protected:
  /// A counter that starts at 0, and that every block must advance.
  Val counter(KernelBuilder &k) {
    return address(k, output("counter", {1, 1}, DType::I32, always(blocks), always(0)), k.i32(0));
  }

  Val inexactTile(KernelBuilder &k, const Val &ticket) {
    return k.map({input(k, k.tileType(64, 64), scattered(1, 1000))},
                 [&](const Vals &x) { return x[0] * (ticket.f32() + 1.1); });
  }

  static Val mapOf(KernelBuilder &k, const std::string &name, DType dtype) {
    const std::string bytes = std::to_string(bytesOf(dtype));
    return k.tensorMap({.dtype = dtype,
                        .address = name + ".address",
                        .sizes = {name + ".size[1]", name + ".size[0]"},
                        .byteStrides = {name + ".stride[0] * " + bytes},
                        .box = {"128 / " + bytes, "64"}});
  }

  /// Each block puts 64 rows of 128, of which the last overhang the tensor on two sides.
  Build storeByTma(bool add) {
    return [=, this](KernelBuilder &k) {
      auto expected = [=](int row, int col) {
        return col < 8 ? 3 : scattered(1)(row % 64, col - 8) + (add ? 3 : 0);
      };
      const std::string out =
          output("out", {64 * blocks - 20, 104}, DType::BF16, expected, always(3));
      const Val buffer = k.alloc(1, 64, 128, k.getBF16Type());
      const Val tile = input(k, k.tileType(64, 128), scattered(1));
      k.put(k.map({tile}, [&](const Vals &x) { return x[0].to(k.getBF16Type()); }), buffer);
      k.sync();
      const Vals at = {k.i32(8), k.blockId() * 64};
      if (add)
        k.tmaAdd(mapOf(k, out, DType::BF16), at, buffer);
      else
        k.tmaStore(mapOf(k, out, DType::BF16), at, buffer);
      k.awaitStores();
      k.put(k.map({tile}, [&](const Vals &x) { return (-x[0]).to(k.getBF16Type()); }), buffer);
    };
  }

  /// Blocks add in the order of their tickets, or of `place` of them.
  Build addInOrder(const std::function<Val(Val)> &place) {
    return [=, this](KernelBuilder &k) {
      const std::string out = output("sums", {64, 64}, DType::F32, orderedSum, always(0));
      const Val ticket = k.claim(counter(k));
      const Val tile = inexactTile(k, ticket);
      k.inOrder(counter(k), place(ticket), [&] {
        k.add(tile, 64, [&](Val row) { return Access{address(k, out, row), k.flag(true)}; });
      });
    };
  }
};

TILE_SUITE(Stores);

TEST_P(Stores, SomeColumnsOfAnyLayoutAsHalves) {
  run(threadsOf(4), 1, [&](KernelBuilder &k) {
    const Val tile = input(k, k.tileType(64, 32), scattered(1));
    for (const bool turn : {false, true}) {
      auto expected = [=](int row, int col) {
        return row == 5 ? 3 : scattered(1)(turn ? col : row, turn ? row : col);
      };
      const std::string out = output("out", {turn ? 32 : 64, 27}, DType::BF16, expected, always(3));
      k.store(turn ? k.transpose(tile) : tile, k.getBF16Type(), 27,
              [&](Val row) { return Access{address(k, out, row), row != 5}; });
    }
  });
}

TEST_P(Stores, AddRowsFromEveryBlock) {
  run(threadsOf(4), blocks, [&](KernelBuilder &k) {
    auto expected = [](int row, int col) { return 3 + blocks * scattered(1)(row, col); };
    const std::string out = output("out", {50, 43}, DType::F32, expected, always(3));
    // Both halves of the warps hold all of it, and only one may add it.
    const Val tile =
        input(k, typeOf(k, gpu().accumulator(32, 64).beside(2, 0).transposed()), scattered(1));
    const Val more =
        input(k, k.tileType(64, 16), [](int row, int col) { return scattered(1)(row, col + 32); });
    k.add(tile, 32, [&](Val row) { return Access{address(k, out, row), row < 50}; });
    k.add(more, 11, [&](Val row) { return Access{address(k, out, row, 32), row < 50}; });
  });
}

TEST_P(Stores, ScatterAdd) {
  run(threadsOf(4), blocks, [&](KernelBuilder &k) {
    auto expected = [](int, int bin) {
      double sum = 0;
      for (int row = 0; row < 64; ++row)
        for (int col = 0; col < row && col < 32; ++col)
          sum += row * col % 11 == bin ? blocks * scattered(1)(row, col) : 0;
      return sum;
    };
    const std::string out = output("bins", {1, 11}, DType::F32, expected, always(0));
    k.scatterAdd(input(k, k.tileType(64, 32), scattered(1)), [&](Val row, Val col) {
      return Access{address(k, out, k.i32(0), row * col % 11), col < row};
    });
  });
}

TEST_P(Stores, AddInOrder) { run(threadsOf(4), blocks, addInOrder(std::identity())); }

TEST_P(Stores, ScatterToPlacesThatATileGives) {
  run(threadsOf(4), blocks, [&](KernelBuilder &k) {
    const auto count = [](int, int place) {
      int found = 0;
      for (int at = 0; at < 64 * 64; ++at)
        found += scattered(1)(at / 64, at % 64) + 8 == place;
      return -3.0 * found * blocks;
    };
    const std::string out = output("counts", {1, 17}, DType::I64, count, always(0));
    const Val places = k.map({input(k, k.tileType(64, 64), scattered(1))},
                             [](const Vals &x) { return x[0].i64() + 8; });
    k.scatterAdd(k.fill(k.tileType(64, 64), -3), places, k.getI64Type(), [&](const Vals &at) {
      return Access{address(k, out, k.i32(0), at[2].i32()), k.flag(true)};
    });
  });
}

TEST_P(Stores, ByTma) {
  runOrRefuse(target->tma, "tile.tma_store", threadsOf(4), blocks, storeByTma(false));
}

TEST_P(Stores, AddHalvesByTma) {
  runOrRefuse(target->tma, "tile.tma_store", threadsOf(4), blocks, storeByTma(true));
}

TEST_P(Stores, AWarpAddsByTmaInOrderWhatOthersPut) {
  constexpr int turns = 3;
  const int threads = threadsOf(4), lanes = target->lanes;
  runOrRefuse(
      target->tma, target->roles ? "tile.tma_store" : "tile.pipeline", threads + lanes, blocks,
      [&](KernelBuilder &k) {
        auto expected = [](int row, int col) {
          return orderedSum(row % 64, col) * (1 << row / 64);
        };
        const std::string out = output("sums", {64 * turns, 64}, DType::F32, expected, always(0));
        const std::string counters =
            output("counters", {turns, 1}, DType::I32, always(blocks), always(0));
        Ring ring(k, k.getType<tile::PipelineType>(2, threads, lanes, 0, false));
        const Val buffers = k.alloc(2, 64, 64, k.getF32Type());
        const Val ticket = k.claim(counter(k));
        auto compute = [&] {
          const Val tile = inexactTile(k, ticket);
          k.forRange(k.i32(0), turns, 1, [&](Val turn) {
            ring.acquire();
            k.put(k.map({tile}, [&](const Vals &x) { return x[0] * (1 << turn).f32(); }),
                  ring.stageOf(buffers));
            ring.commit();
            ring.advance();
          });
        };
        auto add = [&] {
          k.forRange(k.i32(0), turns, 1, [&](Val turn) {
            ring.take(/*forMatmul=*/false);
            k.inOrder(address(k, counters, turn), ticket, [&] {
              k.tmaAdd(mapOf(k, out, DType::F32), {k.i32(0), turn * 64}, ring.stageOf(buffers));
              k.awaitStores();
              ring.release();
            });
            ring.advance();
          });
        };
        k.roles({{threads, 0, compute}, {lanes, 0, add}});
      });
}

/// The model must find what is left out of a kernel.
class Planted : public Stores {};
INSTANTIATE_TEST_SUITE_P(, Planted, testing::Values("model_sm90a"),
                         [](const auto &info) { return info.param; });

TEST_P(Planted, DroppedFence) {
  dropped = "ptx.fence_proxy";
  expectError(threadsOf(4), blocks, storeByTma(false), "missing fence");
}

TEST_P(Planted, DroppedWaitOrCommit) {
  for (const char *op : {"ptx.bulk_wait", "ptx.bulk_commit"}) {
    dropped = op;
    expectError(threadsOf(4), blocks, storeByTma(false), "missing wait");
  }
}

TEST_P(Planted, APlaceThatNeverComes) {
  expectError(threadsOf(4), blocks, addInOrder([](Val ticket) { return ticket * 2; }),
              "waiting for a counter to be");
}

} // namespace
} // namespace lanewise
