import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { ModelCache } from '../../../dist/models/index.js';
import { host } from '../../leases/support/host.mjs';

export const GiB = 1024 ** 3;
const SERVER = fileURLToPath(new URL('server.cjs', import.meta.url));

/** A definition of server.cjs, which takes `settings`. */
export const server = (vram, settings = {}, rest = {}) => ({
  vram,
  command: process.execPath,
  args: ({ port }) => [SERVER, port, JSON.stringify(settings)],
  ...rest,
});

export function isRunning(pid) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/** A promise with its `resolve`. */
export function latch() {
  let resolve;
  const promise = new Promise((settle) => {
    resolve = settle;
  });
  return Object.assign(promise, { resolve });
}

/** A cache on simulated cards. `define` adds a model that really allocates, and notes its loads and unloads in `events`. */
export async function cacheOn(cards, options = {}, poolOptions = undefined) {
  const machine = await host(cards, undefined, poolOptions);
  const [events, warnings, holds] = [[], [], []];
  const cache = new ModelCache({ pool: machine.pool, onWarning: (warning) => warnings.push(warning), ...options });
  onTestFinished(() => {
    for (const end of holds) end.resolve();
    return cache.close();
  });

  const define = (name, vram, { takes = vram, before, ...rest } = {}) =>
    cache.define(name, {
      vram,
      async load(lease, signal) {
        await before?.(signal);
        const memory = machine.gpus.allocate(takes, { device: lease.device.uuid });
        events.push(`+${name}`);
        return { name, memory };
      },
      unload({ memory }) {
        memory.free();
        events.push(`-${name}`);
      },
      ...rest,
    });

  /** Resolves once a call runs, with the function that ends it. */
  async function hold(name) {
    const [began, end] = [latch(), latch()];
    holds.push(end);
    const call = cache.use(name, () => {
      began.resolve();
      return end;
    });
    await Promise.race([began, call]);
    return () => {
      end.resolve();
      return call;
    };
  }

  const statusOf = (name) => cache.status().find((model) => model.name === name);
  const touch = (name, useOptions) => cache.use(name, (model) => model, useOptions);
  return { ...machine, cache, events, warnings, define, hold, touch, statusOf };
}
