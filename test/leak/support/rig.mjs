import { once } from 'node:events';
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { simulateGpus } from '../../../dist/testing/index.js';
import { start, vramkit } from '../../support/children.mjs';

export const SPEECH_SERVER = fileURLToPath(new URL('speech-server.mjs', import.meta.url));

/** A run of two seconds, as options and as flags. */
export const BRIEF = { durationMs: 2000, pollMs: 25, warmupMs: 100, cooldownMs: 50 };
export const BRIEF_FLAGS = '--duration 2 --poll 25ms --warmup 100ms'.split(' ');

export function cards(...description) {
  const gpus = simulateGpus(...description);
  onTestFinished(() => gpus.close());
  return gpus;
}

export async function speechServer(env, behaviour = {}) {
  const child = start(process.execPath, [SPEECH_SERVER, JSON.stringify(behaviour)], { env });
  await child.says(/"port".*\n/);
  const lines = () => child.output.stdout.split('\n').slice(0, -1).map(JSON.parse);
  const [{ port }] = lines();
  return { child, port, url: `http://127.0.0.1:${port}`, uploads: () => lines().slice(1) };
}

/** A server in this process. `seen` gathers its requests, each with its `body`. */
export async function httpServer(answer = (_, response) => response.end()) {
  const seen = [];
  const server = createServer(async (request, response) => {
    const body = await request.toArray().then(Buffer.concat, () => null);
    seen.push(Object.assign(request, { body }));
    answer(request, response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => server.close().closeAllConnections();
  onTestFinished(close);
  const { port } = server.address();
  return { port, url: `http://127.0.0.1:${port}`, seen, close };
}

/** Starts `vramkit leak --json`. `ended` also gives the `report`. */
export function leak(args, env) {
  const child = vramkit(['leak', '--json', ...args], { env });
  const ended = child.ended.then((end) => ({ ...end, report: end.stdout ? JSON.parse(end.stdout) : null }));
  return Object.assign(child, { ended });
}

export const statuses = ({ gates }) => Object.fromEntries(gates.map(({ name, status }) => [name, status]));
