import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import * as v from 'valibot';
import { codeOf, messageOf, VramkitError } from '../errors';
import { decodeText } from '../text/decode';
import { printable, shorten } from '../text/printable';
import { MiB } from '../text/quantities';
import { KEY, platformOf } from './keys';

export interface Archive {
  asset: string;
  url: string;
  /** In lower case. */
  sha256: string;
  bytes: number | null;
}

/** A pin, checked and with its defaults filled in. */
export interface Build {
  key: string;
  tag: string | null;
  /** `cpu`, `cuda`, `vulkan`, or one that cannot be checked. */
  accelerator: string;
  /** 0 for any. */
  requiresCuda: number;
  archives: Archive[];
}

export const PINS_VERSION = 1;
const LARGEST_FILE_BYTES = MiB;

const matching = (test: (text: string) => boolean, expected: string) =>
  v.pipe(v.string(expected), v.check(test, expected));
const atLeast = (min: number, expected: string) =>
  v.pipe(v.number(expected), v.safeInteger(expected), v.minValue(min, expected));
const anObject = v.custom<Record<string, unknown>>(
  (value) => typeof value === 'object' && value !== null && !Array.isArray(value),
  'an object',
);

const label = v.nullish(v.string('text'));
const ArchiveSchema = v.object(
  {
    asset: label,
    url: matching((text) => URL.canParse(text), 'a URL'),
    sha256: matching((text) => /^[\da-f]{64}$/i.test(text), '64 hexadecimal digits'),
    bytes: v.nullish(atLeast(1, 'a whole number of bytes above 0')),
  },
  'an object',
);
const BuildSchema = v.pipe(
  anObject,
  v.looseObject({
    tag: label,
    accelerator: v.nullish(matching((text) => /^[\w.-]{0,63}\w$/.test(text), 'a name such as cuda or vulkan')),
    requires_cuda: v.nullish(atLeast(1000, 'a CUDA version as a whole number, such as 12040 for 12.4')),
    archives: v.nullish(v.pipe(v.array(ArchiveSchema, 'a list'), v.nonEmpty('at least one archive'))),
  }),
);
const FileSchema = v.pipe(
  anObject,
  v.object({
    // Named apart from `version`, which people use for their own notes.
    format_version: v.nullish(v.literal(PINS_VERSION, `${PINS_VERSION}, the format that this vramkit reads`)),
    builds: anObject,
  }),
);

class WrongField extends Error {
  constructor(field: string, problem: string) {
    super(`${shorten(field, 120) || 'the top level'}: ${problem}`);
  }
}

function parse<T>(schema: v.GenericSchema<unknown, T>, value: unknown, path: string): T {
  const result = v.safeParse(schema, value, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  const steps = (issue.path ?? []).map(({ key }) => (typeof key === 'number' ? `[${key}]` : `.${key}`));
  const field = `${path}${steps.join('')}`.replace(/^\./, '');
  if (issue.input === undefined) throw new WrongField(field, 'is missing');
  const received = typeof issue.input === 'string' ? `"${shorten(issue.input, 80)}"` : issue.received;
  throw new WrongField(field, `expected ${issue.message}, received ${received}`);
}

function toBuild(key: string, value: unknown): Build {
  const field = `builds.${key}`;
  if (!KEY.test(key)) {
    throw new WrongField(field, 'expected a key of linux-, win- or macos-, then x64 or arm64, then any -suffix');
  }
  const pin = parse(BuildSchema, value, field);
  if (pin.archives && pin.url && !pin.archives.some(({ url }) => url === pin.url)) {
    throw new WrongField(`${field}.url`, 'stands beside "archives": move it into that list');
  }
  const suffix = key.slice(platformOf(key).length + 1).toLowerCase();
  const implied = pin.requires_cuda ? 'cuda' : (/^[a-z]+/.exec(suffix)?.[0] ?? suffix);
  const accelerator = pin.accelerator?.toLowerCase() ?? implied;
  if (!suffix && (accelerator === 'cuda' || accelerator === 'vulkan')) {
    const culprit = pin.accelerator ? 'accelerator' : 'requires_cuda';
    throw new WrongField(`${field}.${culprit}`, `${key} is the CPU build's key: call this one ${key}-${accelerator}`);
  }
  return {
    key,
    tag: pin.tag ?? null,
    accelerator: suffix ? accelerator : 'cpu',
    requiresCuda: pin.requires_cuda ?? 0,
    archives: (pin.archives ?? [parse(ArchiveSchema, pin, field)]).map(({ asset, url, sha256, bytes }) => ({
      asset: printable(asset || new URL(url).pathname.replace(/^.*\//, '') || key),
      url,
      sha256: sha256.toLowerCase(),
      bytes: bytes ?? null,
    })),
  };
}

function toBuilds(document: unknown): Build[] {
  const { builds } = parse(FileSchema, document, '');
  const keys = Object.keys(builds).sort();
  return keys.map((key) => toBuild(key, builds[key]));
}

async function readJson(path: string | URL): Promise<unknown> {
  const bytes = await buffer(createReadStream(path, { end: LARGEST_FILE_BYTES }));
  if (bytes.length > LARGEST_FILE_BYTES) throw new Error('it is larger than 1 MiB');
  try {
    return JSON.parse(decodeText(bytes));
  } catch (cause) {
    throw new Error(`it is not JSON (${messageOf(cause).replace(/\s+/g, ' ')})`, { cause });
  }
}

/** Every build in a pins file, or in what one holds. Rejects with `INVALID_PINS`, naming the field. */
export async function loadPins(pins: unknown): Promise<Build[]> {
  const isPath = typeof pins === 'string' || pins instanceof URL;
  try {
    return toBuilds(isPath ? await readJson(pins) : pins);
  } catch (cause) {
    const source = isPath ? `pins file ${shorten(String(pins), 200)}` : 'pins';
    const problem = codeOf(cause) === 'ENOENT' ? 'there is none; "vramkit builds pin" writes one' : messageOf(cause);
    throw new VramkitError('INVALID_PINS', printable(`${source}: ${problem}`), { cause });
  }
}
