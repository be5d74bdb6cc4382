// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are config files
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { checkConfig, readConfig } from '../../dist/serve/index.js';
import { host } from '../leases/support/host.mjs';
import { ROOT, vramkit } from '../support/children.mjs';
import { configFile, json, model, serve } from './support/serve.mjs';

const CHAT = 'servers:\n  chat:\n    command: [server, "${PORT}"]\n    vram: 9G\n';
const OLLAMA = 'servers:\n  o: { kind: ollama, url: "http://127.0.0.1:11434", vram: 14G';
const read = async (text) => {
  const config = await readConfig(configFile(text));
  checkConfig(config);
  return config;
};
const faultIn = (text) => read(text).then(expect.unreachable, ({ message }) => message);

test("the manual's configs are valid", async () => {
  vi.stubEnv('SERVE_KEY', 'from-the-environment');
  const blocks = [...readFileSync(join(ROOT, 'docs/serve.md'), 'utf8').matchAll(/^```yaml.*\n([^`]*)/gm)];
  expect(blocks.length).toBeGreaterThan(1);
  for (const [, text] of blocks) expect((await read(text)).entries).not.toEqual([]);
  vi.unstubAllEnvs();
});

test('words stay as they were typed, and other fields get their types', async () => {
  const { entries, listen, access } = await read(`
listen: 9000
apiKeys: [0123, 1e5]
servers:
  2: &first
    command: [server, "--port=\${PORT}", 0.10, no, null, 010, ""]
    vram: 2147483648
    idleTtlMs: 5m
    graceMs: 250
    keepPriorityMs: .inf
    priority: -1
    pinned: True
    env: { THREADS: 04 }
  1: { <<: *first, vram: auto, command: other, args: ["\${PORT}"] }`);
  expect([listen, access.apiKeys]).toEqual([{ host: '127.0.0.1', port: 9000 }, ['0123', '1e5']]);
  const fields = { vram: 2 ** 31, idleTtlMs: 300_000, keepPriorityMs: Infinity, priority: -1, pinned: true };
  const command = ['server', '--port=${PORT}', '0.10', 'no', 'null', '010', ''];
  expect(entries).toMatchObject([
    { name: '2', command, fields, graceMs: 250, env: { THREADS: '04' } },
    { name: '1', command: ['other', '${PORT}'], fields: { ...fields, vram: 'auto' } },
  ]);
});

test.for([
  ['UTF-16', Buffer.from(`\ufeff${CHAT}`, 'utf16le')],
  ['CR alone', CHAT.replaceAll('\n', '\r')],
  ['a byte-order mark and CRLF', `\ufeff${CHAT.replaceAll('\n', '\r\n')}`],
])('a file saved with %s is read the same', async ([, bytes]) => {
  const file = configFile(CHAT);
  const plain = await readConfig(file);
  writeFileSync(file, bytes);
  expect(await readConfig(file)).toEqual(plain);
});

test.for([
  [`${CHAT}    helth: /x`, 'line 5: servers.chat: unknown field "helth". The nearest known one is "health"'],
  [`${CHAT}    helth:`, 'line 5: servers.chat: unknown field "helth"'],
  [`${CHAT}apikey: [x]`, 'line 5: unknown field "apikey". The nearest known one is "apiKeys"'],
  [CHAT.replace('9G', '9'), 'line 4: servers.chat.vram: expected a size with a unit'],
  [CHAT.replace('    vram: 9G\n', ''), 'line 2: servers.chat: it needs vram'],
  [CHAT.replace('[server, "${PORT}"]', 'server --port ${PORT}'), 'line 3: servers.chat.command: expected a list'],
  [CHAT.replace('"${PORT}"', '8000'), 'line 3: servers.chat.command: an argument must hold "${PORT}"'],
  [CHAT.replace('"${PORT}"', '${PORT}'), 'put "${PORT}" or any other'],
  [`${CHAT}apiKeys: ["$SERVE_KEY"]`, 'line 5: apiKeys[0]: this looks like a variable'],
  [`${CHAT}apiKeys: ["\${SERVE_KEY:-x}"]`, 'line 5: apiKeys[0]: this looks like a variable'],
  [`${CHAT}apiKeys: ["%SERVE_KEY%"]`, 'line 5: apiKeys[0]: this looks like a variable'],
  [`${CHAT}    env: { P: "\${PORT}" }`, 'line 5: servers.chat.env.P: ${PORT} is replaced only in command and stop'],
  [`${CHAT}    idleTtlMs: soon`, 'line 5: servers.chat.idleTtlMs: expected milliseconds'],
  [`${CHAT}\tpinned: true`, 'line 5: YAML takes spaces'],
  [`${CHAT}  chat: {}`, 'line 5: this name is given twice'],
  [`${CHAT}    kind: ollama`, 'line 3: servers.chat.command: give either command, or kind and url'],
  [`${OLLAMA.replace('ollama', 'vllm')} }`, 'line 2: servers.o.kind: expected one of ollama, comfyui'],
  [`${OLLAMA.replace('14G', 'auto')} }`, 'servers.o.vram: expected a size'],
  [`${OLLAMA.replace('11434', '11434/v1')} }`, 'servers.o.url: expected http://HOST:PORT'],
  [`${OLLAMA}, listen: 11434 }`, 'the address 127.0.0.1:11434 is given twice'],
  [`${OLLAMA}, listen: "0.0.0.0:11435" }`, 'anyone who can reach 0.0.0.0:11435'],
  [`${CHAT}listen: "[::]:80"\napiKeys: []`, 'anyone who can reach [::]:80'],
  [`${CHAT}apiKeys: [""]`, 'line 5: apiKeys[0]: expected a key'],
  [`${CHAT}apiKeys: ["\${NOT_SET_ANYWHERE}"]`, 'line 5: apiKeys[0]: its environment variable is not set'],
  [`${CHAT}allowedOrigins: ["*"]`, 'allowedOrigins[0]: expected an origin'],
  [CHAT.replace('vram: ', 'vram:\u00a0'), 'line 4: this line has a no-break space'],
  [`\`\`\`yaml\n${CHAT}\`\`\``, 'line 1: this line is a Markdown fence'],
  ['', 'there is nothing to serve'],
])('a fault is named with its line: %#', async ([text, expected]) => {
  expect(await faultIn(text)).toContain(expected);
});

test.for([
  'apiKeys: SECRET',
  'apiKeys: [SECRET',
  'apiKeys: ["SECRET',
  'apiKeys: [two SECRET]',
  'apiKeys: [*SECRET]',
  'apiKeys: [!SECRET]',
  'apiKeys: [{ SECRET: 1 }]',
  'apiKeys: ["a" SECRET]',
  'apiKeys=SECRET: 1',
  'apiKey: SECRET',
  'listen: 8080\n  - SECRET',
  '{ apiKeys: [first], SECRET }',
  '{ apiKeys:SECRET }',
  'servers:\n  apiKeys: [SECRET]',
  'servers: { o: { kind: ollama, vram: 1G, url: "http://me:SECRET@127.0.0.1:1" } }',
])('no fault quotes a key: %j', async (text) => {
  expect(await faultIn(text)).toMatch(/^(?!.*SECRET).*line \d/);
});

test('an open address is allowed with keys, or in so many words', async () => {
  for (const line of ['apiKeys: [key]', 'allowWithoutKeys: true'])
    expect((await read(`${CHAT}listen: 0.0.0.0:80\n${line}`)).listen.host).toBe('0.0.0.0');
});

test('--check starts nothing, says what this host lacks, and wants devices where there are several cards', async () => {
  await host('2x8G');
  const check = (text) => vramkit(['serve', '--check', '--config', configFile(text)]).ended;
  const [large, missing, unplaced, placed] = await Promise.all(
    [CHAT, CHAT.replace('9G', '1G'), `${OLLAMA} }`, `${OLLAMA}, devices: [1] }`].map(check),
  );
  expect(large).toMatchObject({ status: 0, stderr: expect.stringContaining('chat needs 9 GiB, and the largest') });
  expect(missing).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('But 1 of them cannot be served'),
    stderr: expect.stringContaining('chat: cannot start "server": it was not found'),
  });
  expect(unplaced).toMatchObject({ status: 2, stderr: expect.stringContaining('as in devices: [0]') });
  expect(placed).toMatchObject({ status: 0, stdout: expect.stringContaining('valid, with 1 server: o (14') });
});

test('a command gets its words with no shell, in the folder of the config, and without the keys', async () => {
  await host();
  const args = ['$(id); *', '${HOME}', 'at:${PORT}/${PORT}'];
  const config = { apiKeys: ['${SERVE_KEY}'], servers: { chat: model('1G', { args }) } };
  const front = await serve(config, { env: { SERVE_KEY: 'secret' } });
  const seen = await json(front.post({ model: 'chat' }, '/x', { headers: { authorization: 'Bearer secret' } }));
  const [port] = seen.args;
  expect(seen.args.slice(3)).toEqual(['$(id); *', '${HOME}', `at:${port}/${port}`]);
  expect([seen.cwd, seen.key]).toEqual([dirname(front.spawnargs.at(-1)), undefined]);
});

test('a port that is taken ends the command', async () => {
  await host();
  const { url } = await serve({ servers: { chat: model() } });
  const config = configFile({ listen: 0, servers: { chat: model('1G', { listen: new URL(url).host }) } });
  const { status, stderr } = await vramkit(['serve', '--config', config]).ended;
  expect([status, stderr]).toEqual([2, expect.stringMatching(/^vramkit: cannot listen on .*EADDRINUSE/)]);
});

test('no other command loads the YAML reader or the server', async () => {
  await host();
  const probe = configFile('process.on("exit", () => console.log(Object.keys(require.cache).join("\\n")))');
  const env = { NODE_OPTIONS: `--require ${JSON.stringify(probe)}` };
  for (const args of [['--help'], ['run', '--vram', '1G', '--', process.execPath, '-v']]) {
    const { stdout } = await vramkit(args, { env }).ended;
    expect(stdout).toMatch(/commands.run\.js/);
    expect(stdout).not.toMatch(/node_modules.yaml|dist.serve/);
  }
});
