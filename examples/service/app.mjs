// An HTTP service that runs a GPU program for each request. docs/services.md explains it.
import { createServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { Registry } from 'prom-client';
import { registerPoolMetrics } from 'vramkit/metrics';

const PROGRAM = fileURLToPath(new URL('shout.mjs', import.meta.url));
/** The pool is busy or is shutting down, so the client should try again. */
const TRY_AGAIN = ['QUEUE_FULL', 'ACQUIRE_TIMEOUT', 'POOL_CLOSED'];

export function createApp(pool, log = console.log) {
  const registry = new Registry();
  registerPoolMetrics(pool, registry);

  return createServer(async (request, response) => {
    const [path, text = ''] = request.url.split('?');
    if (path === '/metrics') return response.end(await registry.metrics());

    // When the client goes, its job leaves the queue or is stopped.
    const gone = new AbortController();
    response.once('close', () => gone.abort());
    const onWait = ({ position }) => log(`number ${position} in the queue`);
    const onOutput = (progress, stream) => stream === 'stderr' && log(progress.trim());
    try {
      const job = { vram: '8G', label: 'shout', retries: 1, signal: gone.signal, onWait };
      const { stdout } = await pool.run(job, process.execPath, [PROGRAM], { input: text, timeout: 60_000, onOutput });
      response.setHeader('content-type', 'text/plain; charset=utf-8').end(stdout);
    } catch (error) {
      if (gone.signal.aborted) return;
      if (TRY_AGAIN.includes(error.code)) return response.writeHead(429, { 'retry-after': 1 }).end();
      // The message can name other users' jobs, so it goes to the log and not to the client.
      log(error.message);
      response.writeHead(500).end();
    }
  });
}
