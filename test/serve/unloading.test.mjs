// The waits on an outside server, by a clock that does not wait.
import { expect, test } from 'vitest';
import { comfyui } from '../../dist/serve/outside/comfyui.js';
import { OutsideServer } from '../../dist/serve/outside/outside-server.js';
import { Strays } from '../../dist/serve/outside/strays.js';
import { simulateGpus } from '../../dist/testing/index.js';

const GiB = 2 ** 30;

/** A ComfyUI whose answers follow `state`, which `onTime(seconds, state)` may change. */
function rig(given, onTime = () => {}) {
  const state = { queued: 0, torchBytes: 0, frees: 0, ...given };
  let nowMs = 0;
  const sleep = async (ms) => {
    nowMs += ms;
    onTime(nowMs / 1000, state);
  };
  const clock = { now: () => nowMs, sleep };
  const ask = async (path) => {
    if (state.failure) throw state.failure;
    if (path === '/free') {
      state.frees++;
      state.torchBytes = Math.min(state.torchBytes, state.staysBytes ?? 0);
    }
    if (path === '/prompt') return { exec_info: { queue_remaining: state.queued } };
    return path === '/system_stats' ? { devices: [{ torch_vram_total: state.torchBytes }] } : {};
  };
  return { state, clock, server: new OutsideServer(comfyui(ask), clock) };
}

/** Watches for strays on card 0 for ten minutes, while a request waits for the card `waitsFor`. */
async function watch(given, waitsFor) {
  const stop = new AbortController();
  const { state, clock, server } = rig(given, (seconds) => seconds > 600 && stop.abort());
  const gpus = simulateGpus('2x24G');
  const snapshot = await gpus.probe.snapshot().finally(gpus.close);
  const waiting = waitsFor === undefined ? [] : [{ devices: [snapshot.devices[waitsFor].uuid] }];
  const pool = { status: async () => ({ ...snapshot, waiting }) };
  const around = { pool, cache: { status: () => [] }, clock, log: () => {} };
  await new Strays({ name: 'images', fields: { devices: ['0'] } }, server, around).watch(stop.signal);
  return state.frees;
}

test('a long queue is waited for, and nothing is freed before its end', async () => {
  const { state, clock, server } = rig({ queued: 1, torchBytes: 9 * GiB }, (seconds) => {
    if (seconds >= 3600) state.queued = 0;
  });
  await server.unload();
  expect([clock.now(), state.frees]).toEqual([3_600_000, 1]);
});

test('a server that is silent is given up after 20 s, and one that is down has nothing to unload', async () => {
  const { clock, server, state } = rig({ failure: new Error('no answer') });
  expect(await server.isBusy()).toBe(false);
  await expect(server.unload()).rejects.toThrow('no answer');
  expect(Math.round(clock.now() / 1000)).toBe(20);
  state.failure.code = 'ECONNREFUSED';
  await expect(server.unload()).resolves.toBeUndefined();
});

test('a stray is unloaded once, and only while a request waits for its card', async () => {
  expect(await watch({ torchBytes: 9 * GiB }, 1)).toBe(0);
  expect(await watch({ torchBytes: 9 * GiB }, undefined)).toBe(0);
  expect(await watch({ torchBytes: 9 * GiB, staysBytes: GiB / 2 }, 0)).toBe(1);
  expect(await watch({ torchBytes: GiB / 2 }, 0)).toBe(0);
});

test('memory that never goes is asked for during 20 s, and not for ever', async () => {
  expect(await watch({ torchBytes: 9 * GiB, staysBytes: 3 * GiB }, 0)).toBe(102);
});

test('a full lease gives way once to a request that it does not help, and again when another lease has ended', async () => {
  const gpus = simulateGpus('24G');
  const snapshot = await gpus.probe.snapshot().finally(gpus.close);
  const stop = new AbortController();
  const leases = [{ id: 'ours', askedToLeaveFor: null, devices: [{ heldBackBytes: 0 }] }, { id: 'training' }];
  const { clock, server } = rig({}, (seconds) => {
    if (seconds === 300) leases.pop();
    if (seconds > 600) stop.abort();
  });
  const waiting = [{ id: 'next', priority: 0, sinceMs: 0, devices: [snapshot.devices[0].uuid] }];
  const unloadsAtMs = [];
  const cache = {
    status: () => [{ name: 'images', leaseId: 'ours' }],
    unload: async () => unloadsAtMs.push(clock.now()),
  };
  const around = { pool: { status: async () => ({ ...snapshot, leases, waiting }) }, cache, clock, log: () => {} };
  await new Strays({ name: 'images', fields: {} }, server, around).watch(stop.signal);
  expect(unloadsAtMs).toEqual([0, 300_000]);
});
