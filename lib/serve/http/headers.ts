// Which headers cross the proxy.
import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import type { Exchange } from './exchange';

/** These describe one connection, and so do any that `Connection` names. */
const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade)$/;
/** Keys stay here. We have judged the host and the page already, and Ollama and ComfyUI would refuse any but their own. */
const NOT_FOR_SERVERS = /^(authorization|x-api-key|api-key|host|origin|sec-fetch-site|expect|content-length)$/;
/** Our config says which pages may read an answer. */
const NOT_FOR_CLIENTS = /^access-control-/;

function without(headers: IncomingHttpHeaders, dropped: RegExp): OutgoingHttpHeaders {
  const named = headers.connection?.toLowerCase().split(/\s*,\s*/) ?? [];
  const crosses = (name: string) => !HOP_BY_HOP.test(name) && !dropped.test(name) && !named.includes(name);
  return Object.fromEntries(Object.entries(headers).filter(([name]) => crosses(name)));
}

/** `body` is undefined if the request's body is passed on as it comes. */
export function headersForServer({ request, webSocket }: Exchange, body: Buffer | undefined): OutgoingHttpHeaders {
  const headers = without(request.headers, NOT_FOR_SERVERS);
  if (webSocket) return { ...headers, connection: 'Upgrade', upgrade: 'websocket' };
  // A body must always be framed, or the server would take it for another request, which holds no lease.
  const length = body?.length ?? request.headers['content-length'];
  if (length !== undefined) headers['content-length'] = length;
  else if (request.headers['transfer-encoding']) headers['transfer-encoding'] = 'chunked';
  return headers;
}

export function headersForClient(given: IncomingHttpHeaders, server: URL): OutgoingHttpHeaders {
  const headers = without(given, NOT_FOR_CLIENTS);
  // A redirect to the server's own address would lead the client around us.
  if (given.location?.startsWith(server.href)) headers.location = given.location.slice(server.origin.length);
  return headers;
}
