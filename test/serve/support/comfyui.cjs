// A stand-in for ComfyUI on a simulated card, written from what its server.py and main.py do: node comfyui.cjs [hidden]
// A prompt only queues. The worker runs one job at a time, and acts on the flags of /free between jobs. The CUDA context
// never goes. With `hidden`, PyTorch's figure misses the model. /test/… is ours: a job ends at /test/finish if it has `hold`.
const { createServer } = require('node:http');
const { posix } = require('node:path');
const { WebSocketServer } = require('ws');
const { allocate } = require('../../../dist/testing/index.js');

allocate('400M');
const [queue, history, seen] = [[], [], { frees: 0, failed: 0, done: 0 }];
let [model, mustFree, finish, isWorking] = [];

async function work() {
  if (isWorking) return;
  isWorking = true;
  do {
    if (queue.length > 0) await run(queue[0]);
    if (mustFree) model = model?.free();
    mustFree = false;
  } while (queue.length > 0);
  isWorking = false;
}

async function run({ id, hold }) {
  try {
    model ??= allocate('11G');
    await new Promise((resolve) => {
      finish = resolve;
      if (!hold) setTimeout(resolve, 2);
    });
    seen.done++;
  } catch {
    seen.failed++;
  }
  history.push(id);
  queue.shift();
}

const ROUTES = {
  'GET /prompt': () => ({ exec_info: { queue_remaining: queue.length } }),
  'GET /history': () => Object.fromEntries(history.slice(-1).map((id) => [id, {}])),
  'GET /system_stats': () => ({ devices: [{ torch_vram_total: model && !process.argv[2] ? 11 * 2 ** 30 : 2 ** 25 }] }),
  'POST /prompt'(body) {
    const id = `job-${history.length + queue.length}`;
    queue.push({ id, ...JSON.parse(body) });
    setImmediate(work);
    return { prompt_id: id };
  },
  'POST /free'(body) {
    seen.frees++;
    mustFree ||= JSON.parse(body).unload_models;
    setImmediate(work);
    return {};
  },
  'POST /upload/image': (body) => ({ bytes: body.length }),
  'GET /test/seen': () => ({ ...seen, loaded: Boolean(model) }),
  'GET /test/finish': () => finish() ?? {},
};

const isForeign = ({ headers: { host, origin, 'sec-fetch-site': site } }) =>
  site === 'cross-site' || (origin !== undefined && new URL(origin).host !== host);

const server = createServer(async (request, response) => {
  const body = await request.toArray().then(Buffer.concat, () => null);
  if (!body) return;
  // It is more lenient with paths than ComfyUI is, so that a path which slips past the lease does harm.
  const path = posix.normalize(decodeURIComponent(request.url.split('?')[0])).replace(/^\/api/, '');
  const route = ROUTES[`${request.method} ${path}`];
  if (isForeign(request) || !route) response.writeHead(route ? 403 : 404).end();
  else response.end(JSON.stringify(route(body)));
});
new WebSocketServer({ server, path: '/ws', verifyClient: ({ req }) => !isForeign(req) }).on('connection', (socket) => {
  socket.send('{"type":"status"}');
  socket.on('message', (data) => socket.send(data));
});
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
