// Installs a 600 MB archive from a server on loopback, beside the shell's own tools doing the same.
import { execFile } from 'node:child_process';
import { createCipheriv } from 'node:crypto';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import { mkdir, mkdtemp, rm, stat, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { median, row } from '../row.mjs';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const RUNS = 3;
const run = promisify(execFile);
const shell = async (script, cwd, ...args) => (await run('sh', ['-ec', script, 'sh', ...args], { cwd })).stdout;

/** 800 MB that deflate to 600, as the CUDA runtime's libraries about do: six random bits in every byte. */
function* library() {
  const random = createCipheriv('aes-128-ctr', Buffer.alloc(16), Buffer.alloc(16));
  for (let megabytes = 0; megabytes < 790; megabytes++) yield random.update(Buffer.alloc(750_000)).toString('base64');
}

const INSTALL = `require('vramkit/builds').installBuild(JSON.parse(process.argv[1]))
  .then(() => console.log(process.resourceUsage().maxRSS * 1024))`;

async function compare(work, origin, name, unpack) {
  const url = `${origin}/${name}`;
  const { size: bytes } = await stat(join(work, name));
  const sha256 = (await shell('sha256sum "$1"', work, name)).slice(0, 64);
  const root = join(work, 'root');
  const options = { pins: { builds: { 'linux-x64': { url, sha256, bytes } } }, key: 'linux-x64', root };

  async function seconds(install) {
    await mkdir(root);
    const start = performance.now();
    await install();
    const elapsed = (performance.now() - start) / 1000;
    await rm(root, { recursive: true });
    return elapsed;
  }

  const ours = [];
  const theirs = [];
  const peaks = [];
  const vramkit = async () => {
    const args = ['-e', INSTALL, JSON.stringify({ ...options, allowHosts: [origin] })];
    peaks.push(Number((await run(process.execPath, args, { cwd: ROOT })).stdout));
  };
  const tools = () => shell(`curl -fsSo a "$1"; echo "$2  a" | sha256sum -c; ${unpack} a; rm a`, root, url, sha256);
  while (ours.length < RUNS) {
    ours.push(await seconds(vramkit));
    theirs.push(await seconds(tools));
  }

  const what = `installing a ${Math.round(bytes / 1e6)} MB ${name.replace(/^\w+\./, '')}`;
  return [
    row({
      work: `${what}: ${median(ours).toFixed(1)} s`,
      beside: `curl, sha256sum and ${unpack.split(' ')[0]}: ${median(theirs).toFixed(1)} s`,
      value: median(ours) / median(theirs),
      atMost: 1.5,
    }),
    row({
      work: `${what}: peak memory in MB`,
      beside: 'the whole process',
      value: Math.max(...peaks) / 1e6,
      atMost: 150,
    }),
  ];
}

export default async function measure() {
  const work = await mkdtemp(join(tmpdir(), 'vramkit-bench-'));
  const server = createServer((request, response) => {
    pipeline(createReadStream(join(work, request.url), { highWaterMark: 2 ** 20 }), response, () => {});
  }).listen(0, '127.0.0.1');
  try {
    await once(server, 'listening');
    const origin = `http://127.0.0.1:${server.address().port}`;
    await mkdir(join(work, 'llama'));
    await writeFile(join(work, 'llama', 'llama-server'), '');
    await writeFile(join(work, 'llama', 'libcublas.so'), library());
    await shell('tar -I "gzip -1" -cf build.tar.gz llama & zip -1qr build.zip llama; wait $!; rm -r llama', work);
    return [
      ...(await compare(work, origin, 'build.tar.gz', 'tar -xzf')),
      ...(await compare(work, origin, 'build.zip', 'unzip -q')),
    ];
  } finally {
    server.close();
    await rm(work, { recursive: true, force: true });
  }
}
