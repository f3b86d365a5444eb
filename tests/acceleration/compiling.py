"""Compiles the kernels for a GPU that need not be there, and prints what each needs.

python -m tests.acceleration.compiling CAPABILITY WIDTH HEADS FEED_FORWARD_SIZE
"""

import re
import subprocess
import sys
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from qanet_plugin.acceleration.cuda.encoder import encode
from qanet_plugin.modules.encoders.qanet_blocks import QaNetBlocks

capability, width, heads, hidden = map(int, sys.argv[1:])
driver = mock.Mock(get_current_device=lambda: 0)
driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)
triton.runtime.driver.set_active(driver)
launch, compiled = triton.JITFunction.run, {}


def compile_only(function, *arguments, **settings):
    kernel = launch(function, *arguments, **settings | {"warmup": True})
    compiled[kernel.hash] = kernel


triton.JITFunction.run = compile_only
stack = QaNetBlocks(hidden_size=width, num_heads=heads, num_blocks=2, feed_forward_size=hidden)
for batch, length in (
    (2, 32),
    (3, 7),
    (1, 1),
):  # No other size, and no mode, may need a new kernel.
    inputs, mask = torch.randn(batch, length, width).bfloat16(), torch.ones(batch, length).bool()
    encode(stack.train(), inputs, mask, torch.bfloat16).sum().backward()
    with torch.no_grad():
        encode(stack.eval(), inputs, mask, torch.bfloat16)
for kernel in compiled.values():
    command = [
        triton.knobs.nvidia.cuobjdump.path,
        "-res-usage",
        kernel.metadata_group[f"{kernel.name}.cubin"],
    ]
    spilled = re.search(r"STACK:(\d+)", subprocess.check_output(command, text=True))[1]
    print(kernel.name, kernel.metadata.shared, spilled)
