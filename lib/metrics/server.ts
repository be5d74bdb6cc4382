import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import { messageOf } from '../errors';
import { type Address, listenOn } from './address';
import { CONTENT_TYPE } from './page';

type Read = (timeoutMs?: number) => Promise<string>;

// A stuck driver must show as `probe_up 0`, so the answer has to leave before the scraper gives up.
const SHARE_OF_SCRAPE_TIMEOUT = 0.8;
const LONGEST_SCRAPE_S = 3600;

function patienceMs({ headers }: IncomingMessage): number | undefined {
  const seconds = Number(headers['x-prometheus-scrape-timeout-seconds']);
  return seconds > 0 && seconds <= LONGEST_SCRAPE_S ? Math.ceil(seconds * 1000 * SHARE_OF_SCRAPE_TIMEOUT) : undefined;
}

async function answer(request: IncomingMessage, response: ServerResponse, read: Read): Promise<void> {
  const send = (status: number, body: string, headers = {}) => {
    const plain = { 'content-type': 'text/plain; charset=utf-8', 'x-content-type-options': 'nosniff' };
    response.writeHead(status, { ...plain, ...headers }).end(body);
  };
  if (!/^\/metrics\/?(\?|$)/.test(request.url ?? '')) return send(404, 'The metrics are at /metrics.\n');
  if (request.method !== 'GET' && request.method !== 'HEAD') return send(405, 'Use GET.\n', { allow: 'GET, HEAD' });
  try {
    send(200, await read(patienceMs(request)), { 'content-type': CONTENT_TYPE });
  } catch (error) {
    send(500, `${messageOf(error)}\n`);
  }
}

/** Serves `/metrics`, from a new reading each time. */
export async function serveMetrics(address: Address, read: Read): Promise<Server> {
  const server = createServer((request, response) => void answer(request, response, read));
  await listenOn(server, address);
  return server;
}
