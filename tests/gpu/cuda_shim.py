"""Runs the CUDA back end with no GPU: a stand-in for the part of CuPy that it uses.

Each kernel is compiled by NVRTC for three architectures, and then by g++, with a coroutine for each thread.
"""

import ctypes
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from rasher.gpu.cuda import render
from rasher.gpu.cuda.compilation import compile_for
from rasher.gpu.cuda.device import CudaDevice
from rasher.gpu.device import Device
from rasher.runtime import cache

ARCHITECTURES = (75, 80, 90)
# As much as an imagined device has.
MEMORY = 1 << 32

HEADER = """
#include <coroutine>
extern "C" {
%s
}
struct Thread {
  struct promise_type {
    Thread get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<> handle;
};
static struct { unsigned x; } threadIdx, blockIdx;
#define __shared__ static
#define __syncthreads() co_await std::suspend_always{}
#define __int_as_float(x) __builtin_bit_cast(float, (int)(x))
#define __float_as_int(x) __builtin_bit_cast(int, x)
#define __longlong_as_double(x) __builtin_bit_cast(double, x)
#define __double_as_longlong(x) __builtin_bit_cast(long long, x)
#define atomicAdd(place, amount) (*(place) += (amount))
static unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; i++) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 255) << 8 * i;
  return result;
}
static float from_half(unsigned bits) {
  int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = exponent == 31 ? __int_as_float(0x7F800000 | fraction << 13)
    : __builtin_ldexpf(exponent ? fraction + 1024 : fraction, (exponent ? exponent : 1) - 25);
  return bits & 0x8000 ? -size : size;
}
"""
# Threads take turns from barrier to barrier, forwards and backwards by turns, so a missing barrier shows.
LAUNCH = """
extern "C" int launch(long long groups, %s) {
  for (blockIdx.x = 0; blockIdx.x < groups; blockIdx.x++) {
    std::coroutine_handle<> threads[256];
    for (auto& one : threads) one = kernel(%s).handle;
    for (int round = blockIdx.x, done = 0; done < 256; round++) {
      for (int turn = 0; turn < 256; turn++) {
        threadIdx.x = round & 1 ? turn : 255 - turn;
        threads[threadIdx.x].resume();
        done += threads[threadIdx.x].done();
      }
      if (done %% 256) return 1;
    }
    for (auto& one : threads) one.destroy();
  }
  return 0;
}
"""


def as_host_code(text):
    heading, parameters = re.search(r'(extern "C".* kernel)\((.*)\) {', text).groups()
    body = text.removeprefix(render.PRELUDE).replace(heading, "static Thread kernel")
    names = ", ".join(one.split()[-1] for one in parameters.split(","))
    # Declaring the few functions used is far quicker than including math.h.
    calls = {
        f"{kind} {name}({', '.join([kind] * (1 + operands.count(',')))});"
        for kind, name, operands in re.findall(
            r"const (float|double) \w+ = (?!from_half)([a-z]\w+)\((.*)\);", body
        )
    }
    return (
        HEADER % "\n".join(sorted(calls))
        + body.removesuffix("}")
        + "co_return; }"
        + LAUNCH % (parameters, names)
    )


def host_library(code):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.so")
        if image := cache.read(code):
            path.write_bytes(image)
        else:
            options = ["-std=c++20", "-ffp-contract=off", "-shared", "-fPIC", "-o", path, "-xc++", "-"]
            subprocess.run(["g++", *options], input=code.encode(), check=True)
            cache.write(code, path.read_bytes())
        return ctypes.CDLL(str(path))


class Array(np.ndarray):
    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)

    def set(self, source):
        assert (source.shape, source.dtype) == (self.shape, self.dtype)
        self[...] = source

    def get(self, out):
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self


def empty(size, dtype):
    """New memory is full of junk."""
    if size > MEMORY:
        raise MemoryError(f"{size} bytes")
    return np.full(size, 0xFE, dtype).view(Array)


class Module:
    def load(self, library):
        self.library = library

    def get_function(self, name):
        def function(grid, block, arguments):
            assert block == (256,)
            values = map(np.ctypeslib.as_ctypes, (np.array(one) for one in (np.int64(*grid), *arguments)))
            assert self.library.launch(*values) == 0, "only some threads of a group reached a barrier"

        return function


class Context(nullcontext):
    id, compute_capability = 0, "90"

    done = True

    def synchronize(self):
        pass


class Shim(CudaDevice):
    name = "shim"

    def machine_code(self, text):
        with ThreadPoolExecutor(1) as pool:
            library = pool.submit(host_library, as_host_code(text))
            for architecture in ARCHITECTURES:
                assert compile_for(text, architecture).startswith(b"\x7fELF")
            return library.result()


def shim_device():
    from cuda.bindings import nvrtc

    assert nvrtc.nvrtcVersion()[1] >= 12
    runtime = SimpleNamespace(
        getDeviceProperties=lambda number: {"name": b"shim"}, driverGetVersion=lambda: 0
    )
    cuda = SimpleNamespace(
        Device=Context,
        Stream=SimpleNamespace(null=Context()),
        Module=Module,
        runtime=runtime,
        alloc_pinned_memory=lambda size: Device.host_memory(Shim, size),
    )
    return Shim(
        SimpleNamespace(
            cuda=cuda,
            empty=empty,
            matmul=np.errstate(all="ignore")(np.matmul),
            from_dlpack=lambda tensor: np.from_dlpack(tensor).view(Array),
        )
    )
