import { createReadStream, existsSync, statSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { codeOf, messageOf, VramkitError } from '../errors';
import * as check from '../options/check';
import { decodeText } from '../text/decode';
import { printable, shorten } from '../text/printable';
import { MiB } from '../text/quantities';
import { maskedUrl } from '../text/url';
import { ARCHITECTURE } from './cuda-code';
import { KEY, platformOf } from './keys';
import { maskedValue, withMaskedUrls } from './masked-urls';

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
  /** Null for a key that names no architecture, and is not of the platform that was asked for. */
  platform: string | null;
  tag: string | null;
  /** `cpu`, `cuda`, `vulkan`, or one that cannot be checked. */
  accelerator: string;
  /** 0 for any. */
  requiresCuda: number;
  /** As in CMAKE_CUDA_ARCHITECTURES, or null where the pin does not say. */
  architectures: string[] | null;
  /** Takes the place of `requiresCuda` for a card that the build has machine code for. */
  machineCodeRequiresCuda: number;
  archives: Archive[];
}

export const PINS_VERSION = 1;
const LARGEST_FILE_BYTES = MiB;

const atLeast = (min: number, expected: string) =>
  check.orNull(check.satisfying<number>(expected, (value) => Number.isSafeInteger(value) && (value as number) >= min));
const listOf = <T>(noun: string, item: check.Check<T>) =>
  check.orNull((value, field) => {
    const list = check.arrayOf(item)(value, field);
    if (list.length === 0) throw check.invalid(field, `at least one ${noun}`, value);
    return list;
  });
const label = check.orNull(check.text);
const cudaVersion = atLeast(1000, 'a CUDA version as a whole number, such as 12040 for 12.4');

const address: check.Check<string> = (value, field) => {
  if (typeof value === 'string' && URL.canParse(value)) return value;
  throw check.invalid(field, 'a URL', maskedValue(value));
};

const checkArchive = check.stored({
  asset: label,
  url: address,
  sha256: check.matching('64 hexadecimal digits', /^[\da-f]{64}$/i),
  bytes: atLeast(1, 'a whole number of bytes above 0'),
});
const checkPin = check.stored({
  tag: label,
  accelerator: check.orNull(check.matching('a name such as cuda or vulkan', /^[\w.-]{0,63}\w$/)),
  requires_cuda: cudaVersion,
  cuda_architectures: listOf('architecture', check.matching('text such as "86-real" or "80-virtual"', ARCHITECTURE)),
  machine_code_requires_cuda: cudaVersion,
  archives: listOf('archive', checkArchive),
  url: (value) => value,
});
const checkFile = check.stored({
  // Named apart from `version`, which people use for their own notes.
  format_version: check.orNull(
    check.satisfying(`${PINS_VERSION}, the format that this vramkit reads`, (value) => value === PINS_VERSION),
  ),
  builds: check.record,
});

type Pin = ReturnType<typeof checkPin>;

const wrong = (field: string, problem: string) => new Error(`${shorten(field, 120)}: ${problem}`);

function acceleratorOf(key: string, platform: string | null, pin: Pin): string {
  const suffix = (platform === null ? key : key.slice(platform.length + 1)).toLowerCase();
  const cudaField = (['requires_cuda', 'cuda_architectures'] as const).find((name) => pin[name]);
  const accelerator = pin.accelerator?.toLowerCase() ?? (cudaField ? 'cuda' : (/^[a-z]+/.exec(suffix)?.[0] ?? suffix));
  if (suffix) return accelerator;
  if (accelerator !== 'cuda' && accelerator !== 'vulkan') return 'cpu';
  const field = `builds.${key}.${pin.accelerator ? 'accelerator' : cudaField}`;
  throw wrong(field, `${key} is the CPU build's key: call this one ${key}-${accelerator}`);
}

function toBuild(key: string, value: unknown, namedPlatform: string | undefined): Build {
  const field = `builds.${key}`;
  if (!KEY.test(key)) {
    throw wrong(
      field,
      'expected a key such as linux-x64-cuda-12.8: up to 80 letters, digits, - and _, with a dot only in a version',
    );
  }
  const pin = checkPin(value, field);
  if (pin.archives && pin.url && !pin.archives.some(({ url }) => url === pin.url)) {
    throw wrong(`${field}.url`, 'stands beside "archives": move it into that list');
  }
  if (pin.machine_code_requires_cuda && !(pin.cuda_architectures && pin.requires_cuda)) {
    throw wrong(`${field}.machine_code_requires_cuda`, 'needs "cuda_architectures" and "requires_cuda" beside it');
  }
  const platform = platformOf(key, namedPlatform) ?? null;
  return {
    key,
    platform,
    tag: pin.tag,
    accelerator: acceleratorOf(key, platform, pin),
    requiresCuda: pin.requires_cuda ?? 0,
    architectures: pin.cuda_architectures,
    machineCodeRequiresCuda: pin.machine_code_requires_cuda ?? pin.requires_cuda ?? 0,
    archives: (pin.archives ?? [checkArchive(value, field)]).map(({ asset, url, sha256, bytes }) => ({
      asset: printable((asset && maskedUrl(asset)) || new URL(url).pathname.replace(/^.*\//, '') || key),
      url,
      sha256: sha256.toLowerCase(),
      bytes,
    })),
  };
}

function toBuilds(document: unknown, namedPlatform: string | undefined): Build[] {
  const { builds } = checkFile(document, '');
  const keys = Object.keys(builds).sort();
  return keys.map((key) => toBuild(key, builds[key], namedPlatform));
}

async function readJson(path: string | URL): Promise<unknown> {
  const bytes = await buffer(createReadStream(path, { end: LARGEST_FILE_BYTES }));
  if (bytes.length > LARGEST_FILE_BYTES) throw new Error('it is larger than 1 MiB');
  try {
    return JSON.parse(decodeText(bytes));
  } catch (cause) {
    // The parser may quote the text around the fault, which can be part of a signed URL.
    const problem = messageOf(cause).replace(/(, )?(\.\.\.)?".*" ?(\.\.\.)? ?is not valid JSON$/s, '');
    throw new Error(`it is not JSON (${problem.replace(/\s+/g, ' ') || 'it holds a bare word'})`);
  }
}

const isPath = (pins: unknown) => typeof pins === 'string' || pins instanceof URL;

function invalidPins(pins: unknown, cause: unknown, remedy = ''): VramkitError {
  const source = isPath(pins) ? `pins file ${shorten(withMaskedUrls(String(pins)), 200)}` : 'pins';
  if (codeOf(cause) === 'ENOENT') {
    return new VramkitError('INVALID_PINS', printable(`${source}: there is none; "vramkit builds pin" writes one`));
  }
  return new VramkitError('INVALID_PINS', printable(`${source}: ${messageOf(cause)}${remedy}`), { cause });
}

/** Every build in a pins file, or in what one holds. Rejects with `INVALID_PINS`, naming the field. */
export async function loadPins(pins: unknown, platform?: string): Promise<Build[]> {
  try {
    return toBuilds(isPath(pins) ? await readJson(pins) : pins, platform);
  } catch (cause) {
    throw invalidPins(pins, cause);
  }
}

/** A pins file as it stands, to be added to. Its entries are not checked, so that a wrong one can be written again. */
export async function readPinsDocument(file: string): Promise<{ builds: Record<string, unknown> }> {
  if (!existsSync(file) || statSync(file).size === 0) return { builds: {} };
  try {
    const document = await readJson(file);
    return { ...check.record(document, 'the top level'), builds: checkFile(document, '').builds };
  } catch (cause) {
    throw invalidPins(file, cause, '. It is left as it is: mend it, delete it, or name another file with --pins');
  }
}
