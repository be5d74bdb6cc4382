import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { createServer } from 'node:http';
import { onTestFinished } from 'vitest';
import { sha256 } from './archives.mjs';

const ASSET_HOST = 'release-assets.githubusercontent.com';

/** A server on loopback that closes with the test. */
export async function listen(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => void server.close().closeAllConnections());
  return Object.assign(server, { origin: `http://127.0.0.1:${server.address().port}` });
}

/** Answers as an asset host does, ranges included. `upTo` stops short, and leaves the connection to `after`. */
export function send(request, response, bytes, { upTo, after } = {}) {
  const start = Number(/^bytes=(\d+)-$/.exec(request.headers.range)?.[1] ?? 0);
  if (start >= bytes.length) return response.writeHead(416).end();
  const range = start > 0 && { 'content-range': `bytes ${start}-${bytes.length - 1}/${bytes.length}` };
  response.writeHead(range ? 206 : 200, { 'content-length': bytes.length - start, ...range });
  if (upTo === undefined) response.end(bytes.subarray(start));
  else response.write(bytes.subarray(start, upTo), after);
}

export const cutAt = (upTo) => (request, response, bytes) =>
  send(request, response, bytes, { upTo, after: () => response.socket.end() });
export const stallAt = (upTo) => (request, response, bytes) => send(request, response, bytes, { upTo });
export const status = (code, headers, body) => (_, response) => response.writeHead(code, headers).end(body);

/**
 * A stand-in for GitHub. Its `fetch` takes a request for any host to loopback, with the host as the path's first part.
 * With `asMirror` its URLs lead there by themselves, for the default fetch: allow `origin`.
 */
export async function standIn({ asMirror = false } = {}) {
  const routes = new Map();
  const requests = [];
  const { origin } = await listen((request, response) => {
    const [, host, ...rest] = request.url.replace(/\?.*/, '').split('/');
    requests.push({ host, name: rest.at(-1), headers: request.headers });
    (routes.get(`${host}/${rest.join('/')}`) ?? status(404))(request, response);
  });
  const urlOf = (place) => (asMirror ? `${origin}/${place}` : `https://${place}`);
  return {
    origin,
    requests,
    apiUrl: urlOf('api.github.com'),
    fetch: (url, init) => fetch(`${origin}/${url.replace(/^https?:\/\//, '')}`, { ...init, redirect: 'manual' }),
    /** The requests that reached the asset host. */
    downloads: () => requests.filter(({ host }) => host === ASSET_HOST),

    /** Publishes an asset and returns its pin. Each of `faults` answers one request; `always` answers the rest. */
    asset(name, bytes, { faults = [], always = send } = {}) {
      const place = `github.com/ggml-org/llama.cpp/releases/download/b1/${name}`;
      routes.set(place, status(302, { location: urlOf(`${ASSET_HOST}/${name}?signature=secret`) }));
      routes.set(`${ASSET_HOST}/${name}`, (request, response) => (faults.shift() ?? always)(request, response, bytes));
      return { url: urlOf(place), sha256: sha256(bytes), bytes: bytes.length };
    },

    /** Sets the API's answer for `latest` or `tags/TAG`. */
    api(which, handler) {
      routes.set(`api.github.com/repos/ggml-org/llama.cpp/releases/${which}`, handler);
    },

    /** Publishes a release of `files` ({ name: bytes }). `amend` changes an asset's entry in the API. */
    release(tag, files, { which = `tags/${tag}`, amend = () => ({}) } = {}) {
      const assets = Object.entries(files).map(([name, content]) => {
        const { url, sha256, bytes } = this.asset(name, Buffer.from(content));
        const entry = { name, browser_download_url: url, size: bytes, digest: `sha256:${sha256}`, state: 'uploaded' };
        return { ...entry, ...amend(name) };
      });
      this.api(which, status(200, {}, JSON.stringify({ tag_name: tag, assets })));
    },
  };
}

/** Every path under a root but the empty `runtime` folder. */
export function contents(root) {
  const paths = existsSync(root) ? readdirSync(root, { recursive: true }) : [];
  return paths
    .map((path) => path.replaceAll('\\', '/'))
    .filter((path) => path !== 'runtime')
    .sort();
}

/** A bare probe of a machine with one card for each compute capability. */
export const probeOf = (cudaVersion, capabilities = ['8.9'], driverVersion = '580.1') => ({
  snapshot: async () => ({
    cudaVersion,
    driverVersion,
    devices: capabilities.map((computeCapability) => ({ computeCapability })),
  }),
});
