// Reads the cards through both sources and compares them, for a report that says nothing of who runs what.
import { release } from 'node:os';
import { codeOf, messageOf } from '../../errors';
import { native } from '../../native';
import { planSources } from '../../probe/settings';
import { mainFailure, probeTimeout, type Source } from '../../probe/source';
import type { Snapshot } from '../../probe/types';
import { anonymousPath, anonymousText } from './anonymous';
import { type Comparison, compareReadings } from './compare';
import { type CounterReport, counterReport } from './counters';
import { platformName } from './platform';

const TIMEOUT_MS = 10_000;
/** Memory can come and go between two readings. A real difference is there every time. */
const MOST_ROUNDS = 5;

export interface Verification {
  version: 1;
  /** `unsettled`: the memory in use changed too fast to tell. `incomplete`: there was nothing to compare. */
  verdict: 'agree' | 'differ' | 'unsettled' | 'incomplete';
  simulated: boolean;
  vramkit: string;
  node: string;
  platform: string;
  kernel: string;
  addon: 'prebuilt' | 'compiled' | null;
  sources: { name: Source['name']; path: string | null; failure: string | null; warnings: string[] }[];
  comparisons: Comparison[];
  /** Windows only. It has no part in the verdict. */
  counters?: CounterReport;
}

type Reading = Verification['sources'][number] & { snapshot?: Snapshot; counters?: CounterReport };

function read(name: Source['name']): Reading {
  const failed = (failure: string, path: string | null = null) => ({ name, path, failure, warnings: [] });
  const smiPath = (name === 'nvidia-smi' && process.env.VRAMKIT_SMI_PATH) || undefined;
  let source: Source | undefined;
  try {
    source = planSources({ source: name, smiPath }).sources[0]?.();
  } catch (error) {
    if (codeOf(error) !== 'SOURCE_UNAVAILABLE') throw error;
    return failed(messageOf(error));
  }
  const answer = source?.readSync({ processes: true, telemetry: false, waitForCounters: true }, TIMEOUT_MS);
  if (!answer) return failed(probeTimeout(TIMEOUT_MS).message);
  if (answer.found) {
    const { path, snapshot } = answer.found;
    const warnings = snapshot.warnings.map(({ message }) => anonymousText(message));
    return {
      name,
      path: anonymousPath(path),
      failure: null,
      warnings,
      snapshot,
      counters: counterReport(answer.found),
    };
  }
  const { path = '', cause = 'the addon is missing', remedy = '' } = mainFailure(answer.failures) ?? {};
  const isFile = /[\\/.]|^nvidia-smi$/.test(path);
  const said = anonymousText(isFile ? cause.replaceAll(path, anonymousPath(path)) : cause);
  return failed(`${said}. ${remedy}`.trim(), isFile ? anonymousPath(path) : null);
}

function verdictOf(comparisons: Comparison[]): Verification['verdict'] {
  if (comparisons.some(({ outcome }) => outcome === 'different')) return 'differ';
  if (comparisons.some(({ outcome }) => outcome === 'changing')) return 'unsettled';
  return comparisons.some(({ field, nvml }) => field === 'freeBytes' && nvml !== null) ? 'agree' : 'incomplete';
}

function round(): Pick<Verification, 'verdict' | 'simulated' | 'sources' | 'comparisons' | 'counters'> {
  const before = read('nvml');
  const smi = read('nvidia-smi');
  const after = before.snapshot && smi.snapshot ? read('nvml') : before;
  const comparisons =
    before.snapshot && smi.snapshot && after.snapshot
      ? compareReadings(before.snapshot, smi.snapshot, after.snapshot)
      : [];
  const sources = [after, smi].map(({ name, path, failure, warnings }) => ({ name, path, failure, warnings }));
  const simulated = before.snapshot?.simulated ?? Boolean(process.env.VRAMKIT_SIMULATE);
  return { verdict: verdictOf(comparisons), simulated, sources, comparisons, counters: after.counters };
}

export function verify(): Verification {
  let result = round();
  for (let rounds = 1; rounds < MOST_ROUNDS && ['differ', 'unsettled'].includes(result.verdict); rounds++) {
    result = round();
  }
  const loaded = native();
  return {
    version: 1,
    vramkit: (require('../../../package.json') as { version: string }).version,
    node: process.version,
    platform: platformName(),
    kernel: release(),
    addon: loaded.addon ? (/prebuilds[\\/][^\\/]+[\\/][^\\/]+$/.test(loaded.file) ? 'prebuilt' : 'compiled') : null,
    ...result,
  };
}
