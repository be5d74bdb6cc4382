// One address: it turns requests and WebSocket upgrades alike into exchanges, and checks who sent them.
import { createServer, type IncomingMessage, type Server, ServerResponse } from 'node:http';
import type { AddressInfo, Socket } from 'node:net';
import { messageOf } from '../../errors';
import { type Address, formatAddress, listenOn } from '../../metrics/address';
import type { AccessRules } from '../config/types';
import { Access } from './access';
import type { Exchange } from './exchange';
import { Refusal, sendRefusal, shuttingDown } from './refusals';

/** Longer than clients keep an idle connection, so that it is they who close it. */
const KEEP_ALIVE_MS = 95_000;
/** For a request to arrive whole. Ollama takes uploads of many gigabytes. */
const REQUEST_MS = 3_600_000;

export interface Routes {
  /** Answers the request, or throws a `Refusal`. */
  answer(exchange: Exchange): Promise<void>;
  /** The paths whose clients expect an error to be one string. */
  plainErrors?: RegExp;
}

export class Listener {
  readonly #address: Address;
  readonly #access: Access;
  readonly #routes: Routes;
  readonly #log: (line: string) => void;
  readonly #server: Server;
  readonly #open = new Set<Exchange>();
  #isClosing = false;

  constructor(address: Address, rules: AccessRules, routes: Routes, log: (line: string) => void) {
    this.#address = address;
    this.#access = new Access(rules, address.host);
    this.#routes = routes;
    this.#log = log;
    this.#server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS, requestTimeout: REQUEST_MS })
      .on('request', (request, response) => this.#serveInTurn(request, response))
      .on('upgrade', (request, socket, head) => this.#upgrade(request, socket as Socket, head));
  }

  /** Resolves with its URL. */
  async listen(): Promise<string> {
    await listenOn(this.#server, this.#address);
    // Running out of file descriptors costs the connections that could not be accepted, and no more.
    this.#server.on('error', (error) => this.#log(messageOf(error)));
    const { address: host, port } = this.#server.address() as AddressInfo;
    return `http://${formatAddress({ host, port })}`;
  }

  /** Takes no more requests, and resolves when the running ones have ended. A WebSocket has no end to wait for. */
  async close(): Promise<void> {
    this.#isClosing = true;
    this.#server.close();
    const running = [...this.#open].filter(({ webSocket }) => !webSocket);
    await Promise.all(running.map(({ response }) => new Promise((resolve) => response.once('close', resolve))));
    this.cut();
  }

  /** Ends every request now. */
  cut(): void {
    this.#server.closeAllConnections();
    for (const { webSocket } of this.#open) webSocket?.destroy();
  }

  /** A pipelined request waits for those before it. Until then its response would not tell us if the client went. */
  #serveInTurn(request: IncomingMessage, response: ServerResponse): void {
    if (response.socket) void this.#serve(request, response);
    else response.once('socket', () => queueMicrotask(() => this.#serve(request, response)));
  }

  async #serve(request: IncomingMessage, response: ServerResponse, webSocket?: Socket): Promise<void> {
    const gone = new AbortController();
    const [path = ''] = request.url?.split('?', 1) ?? [];
    const exchange = { request, response, path, signal: gone.signal, webSocket };
    this.#open.add(exchange);
    response.once('close', () => {
      this.#open.delete(exchange);
      if (!response.writableFinished) gone.abort();
    });
    try {
      if (this.#isClosing) throw shuttingDown();
      if (!path.startsWith('/')) throw new Refusal(400, 'invalid_path', 'The path must start with a slash.');
      if (this.#access.admit(exchange)) await this.#routes.answer(exchange);
    } catch (error) {
      if (gone.signal.aborted) return;
      if (!(error instanceof Refusal)) this.#log(`a request failed: ${messageOf(error)}`);
      const refusal = error instanceof Refusal ? error : new Refusal(500, 'internal_error', 'vramkit failed.');
      sendRefusal(exchange, refusal, this.#routes.plainErrors?.test(path) ?? false);
    }
  }

  #upgrade(request: IncomingMessage, socket: Socket, head: Buffer): void {
    socket.unshift(head);
    if (request.method !== 'GET' || request.headers.upgrade?.toLowerCase() !== 'websocket') {
      // Java's client offers HTTP/2 with every request. Node has stopped parsing, so it gets the request again, less the offer.
      const { upgrade: _offer, ...headers } = request.headers;
      const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
      socket.unshift(`${request.method} ${request.url} HTTP/1.1\r\n${lines.join('')}\r\n`, 'latin1');
      this.#server.emit('connection', socket);
      return;
    }
    socket.on('error', () => {}).on('end', () => socket.destroySoon());
    const response = new ServerResponse(request).on('finish', () => socket.destroySoon());
    response.shouldKeepAlive = false;
    try {
      response.assignSocket(socket);
    } catch {
      // The client did not wait for the answer to its previous request.
      socket.destroy();
      return;
    }
    void this.#serve(request, response, socket);
  }
}
