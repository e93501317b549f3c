"""The machine code for CPUs other than this one, read back by objdump."""

import subprocess

import pytest

from glass_kernels import jit
from glass_kernels.jit.run import cpu, machine_code


@pytest.mark.parametrize("processor", ["skylake-avx512", "sapphirerapids", "znver4"])
def test_sixteen_lanes_fill_a_512_bit_register(processor, tmp_path):
    def trace():
        a, b = jit.rows("in", 2).load()
        jit.rows("out", 1).store([jit.atan2(a, b)])

    kernel = jit.Kernel(trace, lanes=16)
    flags = cpu.target_flags(16).replace("-march=native", f"-target-cpu {processor}")
    source = machine_code.as_function(kernel.source(), kernel.words)
    (binary := tmp_path / "kernel.o").write_bytes(machine_code.translate(source, flags))
    listing = subprocess.check_output(["objdump", "-d", binary], text=True)
    products = [line for line in listing.splitlines() if "vmulps" in line]
    assert products and all("zmm" in line for line in products)
