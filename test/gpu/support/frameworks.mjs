import { spawnSync } from 'node:child_process';

export const PYTHON = process.env.VRAMKIT_TEST_PYTHON ?? 'python3';

// Each takes blocks until it is refused, shows that it still works, and prints the card's size as it was told.
export const FRAMEWORKS = {
  torch: `import torch
blocks = []
try:
    while len(blocks) < 16: blocks.append(torch.empty(256 << 20, dtype=torch.uint8, device='cuda'))
except torch.cuda.OutOfMemoryError:
    blocks.clear()
    print(torch.cuda.mem_get_info()[1] if torch.ones(3, device='cuda').sum().item() == 3 else 0)`,
  jax: `import jax, jax.numpy as jnp
device, blocks = jax.devices('gpu')[0], []
try:
    while len(blocks) < 16: blocks.append(jnp.zeros(256 << 20, jnp.uint8).block_until_ready())
except Exception as error:
    assert 'RESOURCE_EXHAUSTED' in str(error), error
    blocks.clear()
    print(device.memory_stats()['bytes_limit'] if int(jnp.ones(3).sum()) == 3 else 0)`,
};

export const isInstalled = (name) => spawnSync(PYTHON, ['-c', `import ${name}`]).status === 0;
