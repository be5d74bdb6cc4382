// Passes one request to a server, and its answer back as it comes.
import { type Agent, type IncomingMessage, request as send } from 'node:http';
import type { Socket } from 'node:net';
import { codeOf } from '../../errors';
import type { Limits } from '../config/types';
import type { Exchange } from './exchange';
import { headersForClient, headersForServer } from './headers';

/** A stream of completions says when it is over. Without one of these it has been cut, even if it closed in good order. */
const LAST_WORD = /\ndata: ?\[DONE\]|"finish_reason": ?"|\ndata: ?\{"error"/;
const LONGEST_LAST_WORD = 20;

export interface Target {
  url: URL;
  /** Keeps connections open between requests. A request may then be sent twice, so this is only for inference. */
  agent?: Agent;
}

/**
 * Resolves when the whole answer has been passed on, or the client has gone. Rejects if the server fails, and leaves the
 * response open for the error. `body` is undefined if the request's body has not been read.
 */
export function relay(exchange: Exchange, body: Buffer | undefined, target: Target, limits: Limits): Promise<void> {
  const { request, response, signal, webSocket } = exchange;
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve, reject) => {
    const outgoing = send(target.url, {
      method: request.method,
      path: request.url,
      headers: headersForServer(exchange, body),
      agent: (body && target.agent) ?? false,
      timeout: limits.serverTimeoutMs,
    });
    const cancel = () => {
      resolve();
      outgoing.destroy();
    };
    signal.addEventListener('abort', cancel);
    outgoing.on('timeout', () => {
      const silence = new Error('its server sent nothing within serverTimeoutMs');
      outgoing.destroy(Object.assign(silence, { code: 'ETIMEDOUT' }));
    });
    outgoing.on('error', (error) => {
      // A server may close a kept connection just as we use it.
      const wasStale = outgoing.reusedSocket && /^(ECONNRESET|EPIPE)$/.test(codeOf(error) ?? '');
      if (!wasStale || response.headersSent) reject(error);
      else resolve(relay(exchange, body, { url: target.url }, limits));
    });
    outgoing.on('response', (answer) => passAnswer(exchange, answer, target.url, limits).then(resolve, reject));
    if (webSocket) {
      outgoing.on('upgrade', (answer, socket, head) => {
        socket.unshift(head);
        resolve(joinSockets(webSocket, socket, answer));
      });
    }
    if (body || webSocket) outgoing.end(body);
    else request.pipe(outgoing);
  });
}

async function passAnswer({ response, path }: Exchange, answer: IncomingMessage, server: URL, limits: Limits) {
  for (const [name, value = ''] of Object.entries(headersForClient(answer.headers, server))) {
    response.appendHeader(name, value as string | string[]);
  }
  const { 'content-type': type = '', 'content-length': length, 'content-encoding': encoding } = answer.headers;
  response.statusCode = answer.statusCode ?? 502;
  // The headers leave in one write with the start of the body if that came with them, and otherwise alone.
  if (length === undefined) setImmediate(() => response.headersSent || response.flushHeaders());

  let isComplete = !(type.startsWith('text/event-stream') && path.endsWith('/completions') && !encoding);
  let tail = '\n';
  let unread: NodeJS.Timeout | undefined;
  response.on('drain', () => {
    clearTimeout(unread);
    answer.resume();
  });
  answer.on('data', (chunk: Buffer) => {
    if (!isComplete) {
      tail = tail.slice(-LONGEST_LAST_WORD) + chunk.toString('latin1');
      isComplete = LAST_WORD.test(tail);
    }
    if (response.write(chunk)) return;
    answer.pause();
    // A client that stops reading must not keep a model in memory for good.
    clearTimeout(unread);
    unread = setTimeout(() => response.destroy(), limits.clientTimeoutMs);
  });
  response.once('close', () => clearTimeout(unread));
  await new Promise((resolve, reject) => answer.on('end', resolve).on('error', reject));
  if (!isComplete) throw new Error('its server closed a stream before the end');
  response.end();
}

/** Resolves when the WebSocket has closed. */
function joinSockets(client: Socket, server: Socket, { rawHeaders }: IncomingMessage): Promise<void> {
  const headers = rawHeaders.map((text, index) => (index % 2 ? `${text}\r\n` : `${text}: `)).join('');
  client.write(`HTTP/1.1 101 Switching Protocols\r\n${headers}\r\n`, 'latin1');
  server.setTimeout(0).setNoDelay();
  server.on('error', () => {}).on('close', () => client.destroySoon());
  client.pipe(server).pipe(client);
  return new Promise((resolve) =>
    client.once('close', () => {
      server.destroySoon();
      resolve();
    }),
  );
}
