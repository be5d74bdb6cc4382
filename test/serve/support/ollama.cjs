// A stand-in for Ollama whose model takes memory on a simulated card, which the real CPU build cannot. As the real one
// does, it answers an unload at once, and lists the model until its streams have ended. A stream ends at /test/finish if
// it has `hold`.
const { createServer } = require('node:http');
const { allocate } = require('../../../dist/testing/index.js');

const held = [];
let [model, expires] = [];
const listing = (isListed) => JSON.stringify({ models: isListed ? [{ name: 'tiny:latest' }] : [] });

setInterval(() => {
  if (expires && held.length === 0) model = model?.free();
}, 20);

const server = createServer(async (request, response) => {
  const body = await request.toArray().then(Buffer.concat, () => null);
  if (!body) return;
  const { prompt, messages, hold, keep_alive: keepAlive } = JSON.parse(String(body) || '{}');
  if (request.url === '/api/ps') return response.end(listing(model));
  if (request.url === '/api/tags') return response.end(listing(true));
  if (request.url === '/test/finish') for (const stream of held.splice(0)) stream.end('{"done":true}\n');
  if (request.method === 'GET' || request.url === '/api/show') return response.end('{}');
  expires = !prompt && !messages && /^0s?$/.test(keepAlive);
  if (expires) return response.end('{}');
  try {
    model ??= allocate('13G');
  } catch {
    return response.writeHead(500).end('{"error":"out of memory"}');
  }
  response.writeHead(200, { 'content-type': 'application/x-ndjson' }).write('{"done":false}\n');
  if (hold) held.push(response);
  else response.end('{"done":true}\n');
});
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}`));
