// A server of OpenAI's API on a simulated card: node model-server.cjs PORT SIZE [LOAD_MS] [ANYTHING...]
// A request's `act` says how it answers. The default tells what the server received.
const { createHash } = require('node:crypto');
const { once } = require('node:events');
const { createServer } = require('node:http');
const { setTimeout: sleep } = require('node:timers/promises');
const { WebSocketServer } = require('ws');
const { allocate } = require('../../../dist/testing/index.js');

const [port, size, loadMs = 0] = process.argv.slice(2);
const counts = { cancelled: 0, held: 0, floodedMiB: 0 };
const held = [];
const event = (text) => `data: ${JSON.stringify({ choices: [{ text, finish_reason: null }] })}\n\n`;
const stream = (response) => response.writeHead(200, { 'content-type': 'text/event-stream' }).write(event('a'));

const ACTS = {
  counts: (response) => response.end(JSON.stringify(counts)),
  release(response) {
    for (const resolve of held.splice(0)) resolve();
    response.end('{}');
  },
  // It sends one event, and the rest after a request with the act `release`, or after `ms`.
  async stream(response, { ms }) {
    stream(response);
    counts.held++;
    await (ms === undefined ? new Promise((resolve) => held.push(resolve)) : sleep(ms));
    response.end(`${event('b')}data: [DONE]\n\n`);
  },
  silence: () => counts.held++,
  stopEarly: (response) => stream(response) && response.end(),
  crash: (response) => stream(response) && setTimeout(() => process.exit(70), 20),
  crashInBody: (response) => response.write('{"half":', () => process.exit(70)),
  dropConnection: (response, _fields, { socket } = response) => response.end('{}', () => socket.destroy()),
  async flood(response) {
    for (; counts.floodedMiB < 1000; counts.floodedMiB++)
      if (!response.write(Buffer.alloc(2 ** 20))) await once(response, 'drain');
  },
};

const server = createServer(async (request, response) => {
  const body = Buffer.concat(await request.toArray().catch(() => []));
  const fields = body[0] === 0x7b ? JSON.parse(body) : {};
  response.once('close', () => response.writableFinished || counts.cancelled++);
  if (fields.act) return ACTS[fields.act](response, fields);
  const { url, headers } = request;
  const own = { pid: process.pid, args: process.argv.slice(2), cwd: process.cwd(), key: process.env.SERVE_KEY };
  response.writeHead(fields.status ?? 200, { 'content-type': 'application/json', ...fields.headers });
  response.end(JSON.stringify({ url, headers, digest: createHash('sha1').update(body).digest('hex'), ...own }));
});
new WebSocketServer({ server }).on('connection', (socket) => socket.on('message', (data) => socket.send(`${data}!`)));

setTimeout(() => {
  allocate(size);
  server.listen(Number(port), '127.0.0.1');
}, Number(loadMs));
