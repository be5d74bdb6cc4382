import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import OpenAI from 'openai';
import { stringify } from 'yaml';
import { start, vramkit } from '../../support/children.mjs';
import { scratch } from '../../support/scratch.mjs';

const here = (name) => fileURLToPath(new URL(name, import.meta.url));

// biome-ignore lint/suspicious/noTemplateCurlyInString: this is what users write in the file
export const PORT = '${PORT}';

/** An entry for the stand-in model server, which takes all of its size. */
export const model = (vram = '1G', { loadMs = 0, args = [], ...fields } = {}) => ({
  command: [process.execPath, here('model-server.cjs'), PORT, vram, loadMs, ...args],
  vram,
  ...fields,
});

/** Writes a config, given as text or as an object, and returns its path. */
export function configFile(config) {
  const file = join(scratch(), 'serve.yaml');
  writeFileSync(file, typeof config === 'string' ? config : stringify(config));
  return file;
}

/** Starts `vramkit serve` with these arguments. The child gains `url`, `urlOf(name)`, `post(body, path)` and `client`. */
export async function serveWith(args, options) {
  const child = vramkit(['serve', '--listen', '0', ...args], options);
  const failed = child.ended.then(({ stderr }) => Promise.reject(new Error(stderr)));
  await Promise.race([child.says(/^listening on /m), failed]);
  const urlOf = (name) => new RegExp(`^${name ? `${name} ` : ''}listening on (.*)$`, 'm').exec(child.output.stderr)[1];
  const url = urlOf();
  return Object.assign(child, {
    url,
    urlOf,
    post: (body, path = '/v1/completions', init = {}) => post(url + path, body, init),
    client: new OpenAI({ baseURL: `${url}/v1`, apiKey: 'unused', maxRetries: 0 }),
    models: async () => (await json(`${url}/status`)).models,
  });
}

export const serve = (config, options) => serveWith(['--config', configFile(config)], options);

export const post = (url, body, init) => fetch(url, { method: 'POST', body: JSON.stringify(body), ...init });
export const json = async (what) => (await (typeof what === 'string' ? fetch(what) : what)).json();

/** A request whose path and headers are sent as they are, which `fetch` would tidy or forbid. */
export async function raw(url, { body, ...options }) {
  const outgoing = request(url, { method: body ? 'POST' : 'GET', agent: false, ...options });
  const [answer] = await once(outgoing.end(body), 'response');
  return { status: answer.statusCode, headers: answer.headers, body: await text(answer) };
}

/** Starts the stand-in for an outside server of this kind. The child gains `url`. */
export async function standIn(kind, args = [], options = {}) {
  const child = start(process.execPath, [here(`${kind}.cjs`), ...args], options);
  await child.says(/:\d+\n/);
  return Object.assign(child, { url: child.output.stdout.trim() });
}

/** A `vramkit run` that takes all that it reserves, and prints `ran`. With `holds`, it ends when its input does. */
export function job(size, { holds = false, flags = [] } = {}) {
  const source = `require('vramkit/testing').allocate('${size}'); console.log('ran'); ${holds ? 'process.stdin.resume()' : ''}`;
  return vramkit(['run', '--vram', size, '--label', 'job', ...flags, '--', process.execPath, '-e', source]);
}
