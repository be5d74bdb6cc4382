import { resolve } from 'node:path';
import * as check from '../options/check';
import { LONGEST_TIMER_MS } from '../options/duration';
import { parseSize } from '../options/size';
import { checkProbe } from '../probe/check-probe';
import { checkMirror } from './net/hosts';
import type { EnsureOptions } from './types';

const callback = <K extends keyof EnsureOptions>() => check.callback<NonNullable<EnsureOptions[K]>>();
const timeout = check.number(1, LONGEST_TIMER_MS);
const fileName = check.satisfying<string>(
  'a name with no folder in it',
  (value) => typeof value === 'string' && /^[^./\\:\p{Cc}][^/\\:\p{Cc}]*$/u.test(value),
);
const folder: check.Check<string> = (value, field) => resolve(check.name(value, field));
const pins = check.satisfying<unknown>('the path of a pins file, or the parsed object', (value) => value !== undefined);

// Every call takes every option, so that one object can serve them all.
const SHAPE = {
  pins,
  platform: fileName,
  probe: checkProbe,
  root: folder,
  key: fileName,
  executable: fileName,
  fetch: callback<'fetch'>(),
  allowHosts: check.arrayOf(checkMirror),
  retries: check.integer(0, 100),
  stallTimeoutMs: timeout,
  maxUnpackedBytes: parseSize,
  onProgress: callback<'onProgress'>(),
  signal: check.signal,
  verify: callback<'verify'>(),
  launchTimeoutMs: timeout,
  retryFailed: check.boolean,
  reinstall: check.boolean,
  onWarning: callback<'onWarning'>(),
};

export const checkPreferredOptions = check.object(SHAPE, ['pins']);
export const checkFindOptions = check.object(SHAPE, ['root', 'key']);
export const checkInstallOptions = check.object(SHAPE, ['pins', 'root', 'key']);
export const checkEnsureOptions = check.object(SHAPE, ['pins', 'root']);

/** The checked options of a call that installs. */
export type Settings = ReturnType<typeof checkEnsureOptions>;
