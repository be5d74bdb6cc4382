import type { GpuPool } from 'vramkit';
import { ModelCache } from 'vramkit/models';

export async function chained(pool: GpuPool): Promise<[number, string]> {
  await using cache = new ModelCache({ pool })
    .define('embed', {
      vram: '2G',
      load: async (lease) => ({ width: lease.vramBytes }),
      unload: (model) => model.width.toFixed(),
    })
    .define('chat', { vram: 'auto', command: 'llama-server', args: ({ port }) => ['--port', port] });
  // @ts-expect-error no such model
  await cache.use('embd', () => {});
  // @ts-expect-error no such model
  await cache.unload('embd');
  // @ts-expect-error it is no server
  await cache.use('embed', (model) => model.url);
  // @ts-expect-error it is a server
  await cache.use('chat', (model) => model.width);
  // @ts-expect-error unload is missing
  cache.define('half', { vram: '1G', load: () => 1 });
  return [await cache.use('embed', (model) => model.width), await cache.use('chat', async (model) => model.url)];
}

export function unchained(pool: GpuPool, name: string): Promise<Response> {
  const cache = new ModelCache({ pool });
  cache.define(name, { vram: '9G', command: 'llama-server', args: ({ port }) => ['--port', `${port}`] });
  return cache.use(name, (model) => fetch(`${model.url}/v1/models`));
}
