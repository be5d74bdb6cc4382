import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

/** One request, and the means to answer it. */
export interface Exchange {
  request: IncomingMessage;
  response: ServerResponse;
  /** The request's target as it was sent, less its query. */
  path: string;
  /** Aborts when the client goes before its answer is complete. */
  signal: AbortSignal;
  /** The client's connection, if the request asks for a WebSocket. */
  webSocket?: Socket;
}

export function sendJson(response: ServerResponse, status: number, value: unknown): void {
  const body = JSON.stringify(value);
  response.writeHead(status, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(body) });
  response.end(body);
}

/** Undefined if the percent-encoding is broken. */
export function decodePath(path: string): string | undefined {
  try {
    return decodeURIComponent(path);
  } catch {
    return undefined;
  }
}
