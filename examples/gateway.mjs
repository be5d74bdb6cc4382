// An OpenAI-compatible gateway to more models than fit. It needs llama.cpp's programs on PATH.
//
//   node examples/gateway.mjs models/*.gguf
//   curl http://127.0.0.1:8080/v1/completions -d '{"model": "NAME", "prompt": "Once", "stream": true}'
import { once } from 'node:events';
import { createServer, request as send } from 'node:http';
import { basename } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { GpuPool } from 'vramkit';
import { estimateModel } from 'vramkit/builds';
import { ModelCache } from 'vramkit/models';

const { PORT = 8080, CONTEXT = '4096', WAIT_MS = 300_000 } = process.env;
const MOST_BYTES = 32 * 2 ** 20;
const STATUS = { UNKNOWN_MODEL: 404, ACQUIRE_TIMEOUT: 503, QUEUE_FULL: 503 };

const cache = new ModelCache({ pool: await GpuPool.create() });
for (const file of process.argv.slice(2)) {
  const name = basename(file, '.gguf');
  const flags = ['-c', CONTEXT];
  const { vramBytes: vram, lowerBound } = await estimateModel(file, { args: flags });
  if (lowerBound) throw new Error(`cannot size ${file}: it must be a GGUF file, and llama-fit-params on PATH`);
  const args = ({ port }) => ['-m', file, '--alias', name, '--host', '127.0.0.1', '--port', port, ...flags];
  cache.define(name, { vram, command: 'llama-server', args, health: '/health' });
}

async function forward(request, response, signal) {
  const reply = (status, body) =>
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
  const refuse = (status, message) => reply(status, { error: { message } });
  if (request.url === '/v1/models')
    return reply(200, { object: 'list', data: cache.status().map(({ name }) => ({ id: name, object: 'model' })) });
  if (request.method !== 'POST' || !/^\/v1\/[\w/]+$/.test(request.url)) return refuse(404, 'no such route');
  if (!(request.headers['content-length'] <= MOST_BYTES)) return refuse(413, 'give a Content-Length of 32 MiB at most');

  const body = Buffer.concat(await request.toArray());
  const fields = await new Response(body).json().catch(() => null);
  if (typeof fields?.model !== 'string') return refuse(400, 'the body must be JSON with a "model"');

  // The model is in use until its whole answer has been passed on.
  const relay = async ({ url }) => {
    const options = { method: 'POST', headers: { 'content-type': 'application/json' }, agent: false, signal };
    const [answer] = await once(
      send(url + request.url, options)
        .on('error', () => {})
        .end(body),
      'response',
    );
    response.writeHead(answer.statusCode, { 'content-type': answer.headers['content-type'] ?? 'text/plain' });
    await pipeline(answer, response);
  };
  await cache.use(fields.model, relay, { signal, timeoutMs: Number(WAIT_MS) }).catch((error) => {
    if (signal.aborted || response.headersSent) throw error;
    console.error(error.message); // it may name other users' jobs, so the client gets only the code
    refuse(STATUS[error.code] ?? 502, error.code);
  });
}

const server = createServer((request, response) => {
  const left = new AbortController();
  response.once('close', () => left.abort());
  forward(request, response, left.signal).catch(() => response.destroy());
});
server.listen(Number(PORT), '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
