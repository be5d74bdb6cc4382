// A program that speaks Parakeet's protocol and works on a simulated card. Its one argument is its behaviour, as JSON.
// It prints a line of JSON when it listens, and one for each upload.
import { createServer } from 'node:http';
import { allocate } from '../../../dist/testing/index.js';

const {
  port = 0,
  device = 0,
  model = '6G',
  leak,
  failing,
  sick,
  ooms: oomsEach = 0,
  earlierOoms = 3,
} = JSON.parse(process.argv[2]);
const onCard = Boolean(process.env.VRAMKIT_SIMULATE);
const startedAt = Date.now() / 1000;
// Errors from before the test are not the test's.
let [requests, ooms] = [0, earlierOoms];
if (onCard) allocate(model, { device });

async function transcribe(request) {
  const form = await new Response(Buffer.concat(await request.toArray()), { headers: request.headers }).formData();
  const file = form.get('file');
  const wav = Buffer.from(await file.arrayBuffer());
  if (wav.toString('latin1', 8, 12) !== 'WAVE') return [415];
  const [channels, hertz, bytes] = [wav.readUInt16LE(22), wav.readUInt32LE(24), wav.readUInt32LE(40)];
  console.log(JSON.stringify({ name: file.name, type: file.type, channels, hertz, seconds: bytes / 2 / hertz }));
  requests += 1;
  ooms += oomsEach;
  if (failing && requests % 4 > 0) return [500];
  if (leak && onCard) allocate(leak, { device });
  return [200, '{"text":"hello"}'];
}

const ROUTES = {
  'GET /health': () => [sick ? 503 : 200],
  'POST /v2/transcribe': transcribe,
  'GET /metrics/': () => [
    200,
    `# TYPE parakeet_gpu_oom_total counter
parakeet_gpu_oom_total{stage="a } b"} ${ooms}
process_start_time_seconds ${startedAt}
process_resident_memory_bytes ${(2 ** 30 + (leak ? requests * 2 ** 24 : 0)).toExponential()}
`,
  ],
};

const server = createServer(async (request, response) => {
  const answer = async () => (await ROUTES[`${request.method} ${request.url}`]?.(request)) ?? [404];
  const [status, body] = await answer().catch(() => [400]);
  response.writeHead(status).end(body);
});
server.listen(port, '127.0.0.1', () => console.log(JSON.stringify(server.address())));
