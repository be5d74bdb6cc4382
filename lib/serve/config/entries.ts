// The entries under `servers`.
import { resolve } from 'node:path';
import { checkKey } from '../../history/index';
import { checkPriority, checkVram, LONGEST_LABEL } from '../../leases/index';
import { parseAddress } from '../../metrics/address';
import { checkHealthPath } from '../../models/options';
import * as check from '../../options/check';
import { parseSize } from '../../options/size';
import { KINDS, type Kind } from '../outside/kinds';
import type { CommandEntry, Entry, OutsideEntry } from './types';
import * as read from './values';
import { ConfigFault, type Path, type Reader } from './values';

// biome-ignore lint/suspicious/noTemplateCurlyInString: this is what users write in the file
export const PORT = '${PORT}';

export const address = read.checked(parseAddress);

export const IDLE_FIELDS = {
  idleTtlMs: read.orForever(read.milliseconds(0)),
  keepPriorityMs: read.orForever(read.milliseconds(0)),
};

const COMMON = {
  listen: address,
  pinned: read.boolean,
  gpus: read.numeric(check.integer(1)),
  devices: read.listOf(read.name, 1),
  priority: read.numeric(checkPriority),
  concurrency: read.numeric(check.integer(1)),
  loadTimeoutMs: read.orForever(read.milliseconds(1)),
  finishLoads: read.boolean,
  ...IDLE_FIELDS,
};

const commandLine: Reader<[string, ...string[]]> = (value, path) => {
  if (!Array.isArray(value)) {
    throw new ConfigFault(path, 'expected a list of words, such as [llama-server, -m, chat.gguf], as no shell is used');
  }
  const [program, ...args] = read.listOf(read.text, 1)(value, path);
  return [read.name(program, [...path, 0]), ...args];
};

const serverUrl: Reader<URL> = (value, path) => {
  const url = typeof value === 'string' && URL.canParse(value) ? new URL(value) : null;
  if (url?.protocol === 'http:' && url.href === `${url.origin}/`) return url;
  throw new ConfigFault(path, 'expected http://HOST:PORT, with no path or password');
};

const commandFields = read.fieldsOf({
  ...COMMON,
  vram: read.numeric(checkVram),
  // As in a definition, a program's name may stand alone, with its arguments in `args`.
  command: (value, path) => (typeof value === 'string' ? value : commandLine(value, path)),
  args: read.listOf(read.text),
  stop: commandLine,
  cwd: read.name,
  env: read.pairsOf(read.text),
  health: read.checked(checkHealthPath),
  graceMs: read.milliseconds(0),
  key: read.checked(checkKey),
});

const outsideFields = read.fieldsOf({
  ...COMMON,
  vram: read.numeric(parseSize),
  kind: read.checked(check.oneOf(Object.keys(KINDS) as Kind[])),
  url: serverUrl,
});

function required<T>(value: T | undefined, path: Path, field: string): T {
  if (value === undefined) throw new ConfigFault(path, `it needs ${field}`);
  return value;
}

function commandEntry(name: string, value: unknown, path: Path, folder: string): CommandEntry {
  const { command: given, args, stop, cwd = '.', env, health, graceMs, listen, ...fields } = commandFields(value, path);
  const start = required(given, path, 'command, or kind and url for a server that runs already');
  const command = commandLine(args ? [start, args].flat() : start, [...path, 'command']);
  if (!command.slice(1).some((word) => word.includes(PORT))) {
    throw new ConfigFault(
      [...path, 'command'],
      `an argument must hold "${PORT}", the port for the server to listen on`,
    );
  }
  const variable = env?.find(([, text]) => text.includes(PORT))?.[0];
  if (variable) {
    const remedy = `begin the command with [env, "NAME=${PORT}", …]`;
    throw new ConfigFault([...path, 'env', variable], `${PORT} is replaced only in command and stop: ${remedy}`);
  }
  return {
    name,
    listen,
    fields: { ...fields, vram: required(fields.vram, path, 'vram') },
    command,
    stop,
    cwd: resolve(folder, cwd),
    env: env && Object.fromEntries(env),
    health,
    graceMs,
  };
}

function outsideEntry(name: string, value: unknown, path: Path): OutsideEntry {
  const { kind, url, listen, ...fields } = outsideFields(value, path);
  const gpus = fields.devices?.length ?? 1;
  if ((fields.gpus ?? gpus) !== gpus) {
    throw new ConfigFault([...path, 'gpus'], 'a server that runs already cannot be moved: list its cards in devices');
  }
  return {
    name,
    listen,
    fields: { ...fields, gpus, vram: required(fields.vram, path, 'vram') },
    kind: required(kind, path, `kind, one of ${Object.keys(KINDS).join(', ')}`),
    url: required(url, path, 'url'),
  };
}

/** Relative paths start from `folder`. */
export const entryIn =
  (folder: string): Reader<Entry> =>
  (value, path) => {
    const name = String(path.at(-1));
    if (name.length > LONGEST_LABEL) throw new ConfigFault(path, `a name has at most ${LONGEST_LABEL} characters`);
    const isOutside = value instanceof Map && (value.has('kind') || value.has('url'));
    if (!isOutside) return commandEntry(name, value, path, folder);
    if (value.has('command')) throw new ConfigFault([...path, 'command'], 'give either command, or kind and url');
    return outsideEntry(name, value, path);
  };
