// Also used by the benchmark, so it imports nothing of vitest.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const HOST = '127.0.0.1';

async function freePort() {
  const server = createServer().listen(0, HOST);
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** A redis-server of our own on loopback. With `persist`, it writes each change to disk before it answers. */
export async function startRedis(options) {
  for (;;) {
    try {
      return await startOnFreePort(options);
    } catch (error) {
      // Another process can take the port before Redis binds it.
      if (!error.message.includes('Address already in use')) throw error;
    }
  }
}

async function startOnFreePort({ persist = false, cluster = false } = {}) {
  const folder = mkdtempSync(join(tmpdir(), 'vramkit-redis-'));
  const port = await freePort();
  const args = ['--bind', HOST, '--port', String(port), '--dir', folder, '--save', ''];
  if (persist) args.push('--appendonly', 'yes', '--appendfsync', 'always');
  if (cluster)
    args.push('--cluster-enabled', 'yes', '--cluster-announce-ip', HOST, '--cluster-port', `${await freePort()}`);
  let server;

  const start = () =>
    new Promise((resolve, reject) => {
      let log = '';
      server = spawn('redis-server', args, { stdio: ['ignore', 'pipe', 'inherit'] });
      server.once('error', (error) => reject(new Error(`needs redis-server on PATH (${error.code})`)));
      server.once('close', () => reject(new Error(`redis-server ended: ${log}`)));
      server.stdout.on('data', (text) => {
        log += text;
        if (log.includes('Ready to accept connections')) resolve();
      });
    });
  const kill = async () => {
    if (server.kill('SIGKILL')) await once(server, 'exit');
  };
  const close = async () => {
    await kill();
    rmSync(folder, { recursive: true, force: true });
  };

  await start().catch((error) => {
    rmSync(folder, { recursive: true, force: true });
    throw error;
  });
  return { connection: { host: HOST, port }, start, kill, close };
}
