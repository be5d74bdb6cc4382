// Defaults for a Parakeet speech server. Options win over the environment, and that over the defaults.
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf, VramkitError } from '../../errors';
import type { Check } from '../../options/check';
import { parseDuration } from '../../options/duration';
import { CHECKS, type Spell } from '../check-options';
import { endpointOf } from '../load/endpoint';
import type { LeakTestOptions } from '../options';
import { syntheticSpeech } from './speech';

const ROUTE = '/v2/transcribe';
const asText = (text: unknown) => text;
const asNumber = (text: unknown) => (Number.isNaN(Number(text)) ? text : Number(text));

const VARIABLES: [keyof LeakTestOptions, string, Check<unknown>][] = [
  ['url', 'PARAKEET_URL', asText],
  ['durationMs', 'LEAK_TEST_DURATION', parseDuration],
  ['rpm', 'LEAK_TEST_RPM', asNumber],
  ['pollMs', 'LEAK_TEST_VRAM_POLL', parseDuration],
  ['cooldownMs', 'LEAK_TEST_COOLDOWN', parseDuration],
  ['audioDir', 'LEAK_TEST_AUDIO_DIR', asText],
  ['audioDurationMs', 'LEAK_TEST_AUDIO_DUR', parseDuration],
  ['maxPeakPercent', 'LEAK_TEST_HEADROOM_PCT', asNumber],
  ['maxSlopeMiBPerMin', 'LEAK_TEST_SLOPE_THRESH', asNumber],
];

export async function withParakeet(given: LeakTestOptions, spell: Spell): Promise<LeakTestOptions> {
  const options: LeakTestOptions = { ...given };
  for (const [name, variable, parse] of VARIABLES) {
    const text = process.env[variable]?.trim();
    if (text && given[name] === undefined)
      Object.assign(options, { [name]: CHECKS[name](parse(text, variable), variable) });
  }
  const { url = 'http://127.0.0.1:8080', audioDir, audioDurationMs = 60_000 } = options;
  const root = endpointOf(url, given.url ? spell('url') : 'PARAKEET_URL').url;
  const prefix = root.pathname.replace(/\/+$/, '').replace(new RegExp(`${ROUTE}$`), '');
  const at = (pathname: string) => Object.assign(new URL(root), { pathname: prefix + pathname }).href;
  return {
    healthUrl: at('/health'),
    metricsUrl: at('/metrics/'),
    oomMetric: 'parakeet_gpu_oom_total',
    ...options,
    url: at(ROUTE),
    files: { file: audioDir ? await wavFiles(audioDir) : syntheticSpeech(audioDurationMs), ...options.files },
  };
}

async function wavFiles(folder: string): Promise<string[]> {
  try {
    // macOS leaves a `._name.wav`, which is no audio, beside each file that it copies.
    const names = (await readdir(folder)).filter((name) => /^[^.].*\.wav$/i.test(name));
    if (names.length === 0) throw new Error('it holds no WAV files');
    return names.sort().map((name) => join(folder, name));
  } catch (cause) {
    throw new VramkitError('INVALID_OPTION', `cannot take audio from ${folder}: ${messageOf(cause)}`, { cause });
  }
}
