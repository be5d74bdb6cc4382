import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { simulateGpus } from '../../../dist/testing/index.js';
import { node } from '../../support/children.mjs';
import { scratch } from '../../support/scratch.mjs';
import { simulatedSmi } from './simulated-smi.mjs';

export const MiB = 2 ** 20;
export const GiB = 2 ** 30;

/** Simulated cards that are removed when the test ends. */
export function machine(cards, faults) {
  const gpus = simulateGpus(cards, faults);
  onTestFinished(() => {
    gpus.setFaults({ stuck: false, delayMs: 0 });
    gpus.close();
  });
  return gpus;
}

/**
 * Expects `work` to read the memory of each card `times` times. Once a second a reading also asks for a card's modes, in
 * two calls, so each whole second that has passed allows for those.
 */
export async function expectReadings(gpus, times, work) {
  const began = performance.now();
  const cards = (await gpus.probe.snapshot()).devices.length;
  const before = gpus.counters().calls;
  await work();
  const seconds = Math.floor((performance.now() - began) / 1000);
  const allowed = Array.from({ length: seconds + 1 }, (_, refreshes) => cards * (times + 2 * refreshes));
  expect(gpus.counters().calls - before).toBeOneOf(allowed);
}

/** A shell script named nvidia-smi, in a folder of its own. */
export function script(body) {
  const path = join(scratch(), 'nvidia-smi');
  writeFileSync(path, `#!/bin/sh\n${body}\n`, { mode: 0o755 });
  return path;
}

/** An nvidia-smi that reads these simulated cards. */
export const smiOver = (gpus) =>
  script(`VRAMKIT_SIMULATE_FILE='${gpus.env.VRAMKIT_SIMULATE_FILE}' exec '${simulatedSmi()}' "$@"`);

/** A child process that holds memory, once it does. */
export async function holder(env, size, device = 0) {
  const take = `require('vramkit/testing').allocate(${JSON.stringify(size)}, { device: ${JSON.stringify(device)} })`;
  const child = node(`${take}; console.log('holding'); process.stdin.resume()`, { env });
  await child.says(/holding/);
  return child;
}

/** Runs CommonJS source, with `await`, in a new process, and returns what it returns once that has exited by itself. */
export async function inChild(source, env) {
  const run = `(async () => { ${source} })().then((result) => console.log(JSON.stringify(result ?? null)))`;
  const { status, signal, stdout, stderr } = await node(run, { env }).ended;
  if (status !== 0 || stderr) throw new Error(`the child ended with ${status ?? signal}:\n${stderr}`);
  return JSON.parse(stdout);
}
