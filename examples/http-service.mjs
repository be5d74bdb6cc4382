// An HTTP service that leases GPU memory for each request.
//
//   VRAMKIT_SIMULATE=24G node examples/http-service.mjs
//   curl 'http://127.0.0.1:8080/?vram=16G&seconds=10'     (twice at once: the second waits, then gets 503)
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { GpuPool } from 'vramkit';

const { PORT = 8080, WAIT_MS = 5000 } = process.env;
const STATUS = { ACQUIRE_TIMEOUT: 503, QUEUE_FULL: 503, NEVER_FITS: 413, INVALID_OPTION: 400 };

const pool = await GpuPool.create({ acquireTimeoutMs: Number(WAIT_MS) });

/** Stands in for your model. Real work must have let go of its memory before it returns. */
async function infer(lease, seconds, signal) {
  await sleep(seconds * 1000, undefined, { signal });
  return { gpu: lease.device.index, reservedBytes: lease.vramBytes };
}

const server = createServer(async (request, response) => {
  const query = new URLSearchParams(request.url.split('?')[1]);
  const reply = (status, body) => {
    response.writeHead(status, { 'content-type': 'application/json', ...(status === 503 && { 'retry-after': 5 }) });
    response.end(`${JSON.stringify(body)}\n`);
  };

  // A client that leaves gives up its place in the queue.
  const left = new AbortController();
  response.once('close', () => left.abort());
  const { signal } = left;

  try {
    const wish = { vram: query.get('vram') ?? '4G', label: 'http request', signal };
    reply(200, await pool.use(wish, (lease) => infer(lease, Number(query.get('seconds')) || 0, signal)));
  } catch (error) {
    if (signal.aborted) return;
    // The message names other users' jobs, so it goes to the log and not to the client.
    console.error(error.message);
    reply(STATUS[error.code] ?? 500, { error: error.code });
  }
});

server.listen(Number(PORT), '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
