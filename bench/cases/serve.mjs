// What `vramkit serve` adds to a request for a loaded model, beside nginx in front of the same server.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { median, row } from '../row.mjs';
import { onSimulatedHost } from '../simulated-host.mjs';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
const STREAM_MS = 20;

// A stream's first event comes at once, and its last after a pause.
const SERVER = `
  require('node:http').createServer((request, response) => request.resume().on('end', () => {
    if (request.url !== '/stream/completions') return response.end(JSON.stringify({ port: process.argv[1] }));
    response.writeHead(200, { 'content-type': 'text/event-stream' }).write('data: {}\\n\\n');
    setTimeout(() => response.end('data: [DONE]\\n\\n'), ${STREAM_MS});
  })).listen(process.argv[1], '127.0.0.1');`;

// Loaded into `vramkit serve`, so that its memory can be read after a full collection.
const REPORTER = `process.on('message', () => { gc(); gc(); process.send(process.memoryUsage()); });`;

const nginxConfig = (folder, port, serverPort) => `
  daemon off; master_process off; pid ${folder}/nginx.pid; events {}
  http {
    access_log off;
    ${['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((name) => `${name}_temp_path ${folder};`).join(' ')}
    upstream model { server 127.0.0.1:${serverPort}; keepalive 4; }
    server {
      listen 127.0.0.1:${port};
      location / { proxy_pass http://model; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off; }
    }
  }`;

const agent = new Agent({ keepAlive: true });
const body = JSON.stringify({ model: 'chat', prompt: 'word '.repeat(200) });

/** Resolves with the answer, and the times until its first byte and its end. */
function send(port, path = '/v1/completions') {
  const start = performance.now();
  return new Promise((resolve, reject) => {
    const options = { host: '127.0.0.1', port, path, method: 'POST', agent, headers: { authorization: 'Bearer key' } };
    const outgoing = request(options, (answer) => {
      if (answer.statusCode !== 200) reject(new Error(`port ${port} answered with status ${answer.statusCode}`));
      let [firstMs, text] = [undefined, ''];
      answer.on('data', (chunk) => {
        firstMs ??= performance.now() - start;
        text += chunk;
      });
      answer.on('end', () => resolve({ text, firstMs, endMs: performance.now() - start }));
    });
    outgoing.on('error', reject).end(body);
  });
}

/** The median for each port. They take turns, so that a change in the machine's load falls on all alike. */
async function mediansMs(ports, rounds, path, figure) {
  const times = ports.map(() => []);
  while (times[0].length < rounds)
    for (const [index, port] of ports.entries()) times[index].push((await send(port, path))[figure]);
  return times.map((list) => median(list.slice(rounds / 4)));
}

async function startServe(folder, children) {
  const [config, reporter] = ['serve.yaml', 'reporter.cjs'].map((name) => join(folder, name));
  // biome-ignore lint/suspicious/noTemplateCurlyInString: vramkit replaces it
  const chat = { command: [process.execPath, '-e', SERVER, '${PORT}'], vram: '1G' };
  writeFileSync(config, JSON.stringify({ listen: 0, apiKeys: ['key'], servers: { chat } }));
  writeFileSync(reporter, REPORTER);
  const args = ['--expose-gc', '--require', reporter, CLI, 'serve', '--config', config];
  const child = spawn(process.execPath, args, { stdio: ['ignore', 'ignore', 'pipe', 'ipc'] });
  children.push(child);
  const said = String(await once(child.stderr, 'data'));
  const port = /listening on .*:(\d+)/.exec(said)?.[1];
  if (!port) throw new Error(said);
  return { child, port };
}

async function startNginx(folder, serverPort, children) {
  const holder = createServer().listen(0, '127.0.0.1');
  await once(holder, 'listening');
  const { port } = holder.address();
  await once(holder.close(), 'close');
  const config = join(folder, 'nginx.conf');
  writeFileSync(config, nginxConfig(folder, port, serverPort));
  const child = spawn('nginx', ['-e', 'stderr', '-c', config], { stdio: ['ignore', 'ignore', 'inherit'] });
  await once(child, 'spawn').catch(() => Promise.reject(new Error("it needs Debian's nginx on PATH")));
  children.push(child);
  while (child.exitCode === null && !(await send(port).catch(() => null))) await sleep(20);
  return port;
}

async function memoryRow({ child, port }) {
  const read = async () => {
    child.send('measure');
    const [{ heapUsed, external, rss }] = await once(child, 'message');
    return { liveMiB: (heapUsed + external) / 2 ** 20, rssMiB: rss / 2 ** 20 };
  };
  const before = await read();
  for (let done = 0; done < 10_000; done++) await send(port);
  const after = await read();
  return row({
    work: `growth of its live memory over 10,000 more requests, in MiB, from ${before.liveMiB.toFixed(1)}`,
    beside: `resident: ${before.rssMiB.toFixed(0)} MiB before, ${after.rssMiB.toFixed(0)} after`,
    value: after.liveMiB - before.liveMiB,
    atMost: 1,
  });
}

async function measure(folder, children) {
  const front = await startServe(folder, children);
  const { port: serverPort } = JSON.parse((await send(front.port)).text);
  const ports = [serverPort, front.port, await startNginx(folder, serverPort, children)];
  const addedRow = (work, [direct, ours, nginx], atMost) =>
    row({
      work: `ms that \`vramkit serve\` adds to ${work}`,
      beside: `nginx adds ${(nginx - direct).toFixed(2)} to a direct ${direct.toFixed(2)}`,
      value: ours - direct,
      atMost,
    });
  return [
    addedRow('a 1 kB request for a loaded model', await mediansMs(ports, 4000, undefined, 'endMs'), 1),
    // A proxy that held the first event back until the next would add the whole pause.
    addedRow(
      `the first byte of a ${STREAM_MS} ms stream`,
      await mediansMs(ports, 100, '/stream/completions', 'firstMs'),
      STREAM_MS / 4,
    ),
    await memoryRow(front),
  ];
}

export default () =>
  onSimulatedHost('24G', async () => {
    const folder = mkdtempSync(join(tmpdir(), 'vramkit-bench-'));
    const children = [];
    try {
      return await measure(folder, children);
    } finally {
      agent.destroy();
      await Promise.all(children.map((child) => child.kill() && once(child, 'exit')));
      rmSync(folder, { recursive: true, force: true });
    }
  });
