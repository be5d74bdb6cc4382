// An entry's own address, where the server's whole API is passed on.
import type { Backend } from '../backend';
import type { BodyReader } from '../http/body';
import { decodePath, type Exchange } from '../http/exchange';
import type { Routes } from '../http/listener';
import type { Adapter } from '../outside/adapter';

/** Servers differ in what they make of `..`, `//` and `\`, so a path with any of them is never taken for harmless. */
const AMBIGUOUS = /\/\.*\/|\/\.+$|[\\#;\p{Cc}]/u;

function onlyLooks({ request, path }: Exchange, adapter: Adapter): boolean {
  if (/^(GET|HEAD|OPTIONS)$/.test(request.method ?? '')) return true;
  const decoded = decodePath(path);
  return decoded !== undefined && !AMBIGUOUS.test(decoded) && adapter.loadsNothing.test(path);
}

/** A server that we start has nothing to look at until it runs, so there every request takes the lease. */
export function ownAddress(backend: Backend, bodies: BodyReader): Routes {
  const { adapter } = backend;
  return {
    plainErrors: adapter?.plainErrors,
    async answer(exchange) {
      if (adapter && onlyLooks(exchange, adapter)) return backend.look(exchange);
      const body = await bodies.read(exchange);
      if (adapter?.onlyUnloads?.(exchange.path, body)) return backend.look(exchange, body);
      return backend.serve(exchange, body);
    },
  };
}
