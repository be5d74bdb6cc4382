// The top level of a config file, and its defaults.
import * as check from '../../options/check';
import { parseSize } from '../../options/size';
import { MiB } from '../../text/quantities';
import { address, entryIn, IDLE_FIELDS } from './entries';
import type { Config } from './types';
import * as read from './values';
import { ConfigFault, type Reader } from './values';

const keyText = read.checked(check.matching('a key of ASCII letters, digits and signs, with no space', /^[!-~]+$/));

/** `${NAME}` takes the key from that environment variable, so that the file can be shared. */
const apiKey: Reader<{ key: string; variable?: string }> = (value, path) => {
  const variable = /^\$\{(\w+)\}$/.exec(keyText(value, path))?.[1];
  // Taken as it is written, a variable's name would be a key that anyone can guess.
  if (!variable && /^\$|\$\{|^%\w+%$/.test(String(value)))
    throw new ConfigFault(
      path,
      `this looks like a variable. To read the key from one, write "\${NAME}" and nothing else`,
    );
  if (variable && !process.env[variable]) throw new ConfigFault(path, 'its environment variable is not set');
  return { key: keyText(variable ? process.env[variable] : value, path), variable };
};

const origin: Reader<string> = (value, path) => {
  const expected = 'an origin such as https://app.example.com, with no path';
  const given = read.checked(check.matching(expected, /^[a-z][\w+.-]*:\/\/[^\s/*@]+\/?$/i))(value, path);
  // A browser leaves out a default port. An extension's or an app's origin has no other form.
  const usual = URL.canParse(given) ? new URL(given).origin : 'null';
  return usual === 'null' ? given.replace(/\/$/, '') : usual;
};

const hostName: Reader<string> = (value, path) =>
  read
    .checked(check.matching('a host name, with no port', /^[\w.-]+$/))(value, path)
    .toLowerCase();

/** The config that a parsed file describes. Relative paths start from `folder`. */
export function configFrom(contents: unknown, folder: string): Config {
  const given = read.fieldsOf({
    listen: address,
    apiKeys: read.listOf(apiKey),
    allowWithoutKeys: read.boolean,
    allowedOrigins: read.listOf(origin),
    allowedHosts: read.listOf(hostName),
    maxBody: read.numeric(parseSize),
    maxWaiting: read.numeric(check.integer(1)),
    waitTimeoutMs: read.orForever(read.milliseconds(1)),
    serverTimeoutMs: read.milliseconds(1),
    clientTimeoutMs: read.milliseconds(1),
    ...IDLE_FIELDS,
    servers: read.pairsOf(entryIn(folder)),
  })(contents, []);
  const { apiKeys = [], allowedOrigins = [], allowedHosts = [], idleTtlMs, keepPriorityMs } = given;
  return {
    listen: given.listen ?? { host: '127.0.0.1', port: 8080 },
    access: { apiKeys: apiKeys.map(({ key }) => key), allowedOrigins, allowedHosts },
    allowWithoutKeys: given.allowWithoutKeys ?? false,
    keyVariables: apiKeys.flatMap(({ variable }) => variable ?? []),
    limits: {
      maxBodyBytes: given.maxBody ?? 256 * MiB,
      maxWaiting: given.maxWaiting ?? 1000,
      // Node's fetch gives up on headers after 5 minutes. Before that, the client is told to try again.
      waitTimeoutMs: given.waitTimeoutMs ?? 4 * 60_000,
      serverTimeoutMs: given.serverTimeoutMs ?? 30 * 60_000,
      clientTimeoutMs: given.clientTimeoutMs ?? 60_000,
    },
    defaults: { idleTtlMs, keepPriorityMs },
    entries: given.servers?.map(([, entry]) => entry) ?? [],
  };
}

export const defaultConfig = () => configFrom(new Map(), '.');
