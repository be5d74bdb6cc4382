// Tries everything that `vramkit run` relies on, each part by itself.
import { messageOf } from '../../errors';
import { LedgerFolder, ledgerPath, noDevices, thisProcess, visibleDevices } from '../../leases/index';
import { ADDON_REMEDY, native } from '../../native';
import { planSources } from '../../probe/settings';
import { type Answer, mainFailure, probeTimeout, type Source } from '../../probe/source';
import type { Snapshot } from '../../probe/types';
import { formatCudaVersion, plural } from '../../text/quantities';
import { restrictionOf } from '../status/restriction';
import { platformLimit, platformName } from './platform';

const TIMEOUT_MS = 10_000;

export interface Finding {
  part: 'addon' | 'nvml' | 'nvidia-smi' | 'devices' | 'ledger' | 'guard' | 'limit';
  status: 'ok' | 'warning' | 'failed';
  /** The file or folder that was tried. */
  path: string | null;
  answer: string;
  remedy: string | null;
}

export interface Examination {
  /** Whether a device can be measured and leased here, if only within one process. */
  usable: boolean;
  source: Snapshot['source'];
  simulated: boolean;
  platform: string;
  node: string;
  findings: Finding[];
}

const finding = (
  part: Finding['part'],
  status: Finding['status'],
  path: string | null,
  answer: string,
  remedy: string | null = null,
): Finding => ({ part, status, path, answer, remedy });

function examineAddon(): Finding {
  const loaded = native();
  if (loaded.addon) return finding('addon', 'ok', loaded.file, 'loaded');
  const lost =
    'Without it, memory is read through nvidia-smi, which is slower; pools and `run` need the scope `process`, under which leases hold only within one process; and there are no simulated cards.';
  return finding(
    'addon',
    'failed',
    null,
    loaded.failure,
    [platformLimit(), lost, ADDON_REMEDY].filter(Boolean).join(' '),
  );
}

function examineSource({ name }: Source, answer: Answer | null): Finding[] {
  if (!answer) return [finding(name, 'failed', null, probeTimeout(TIMEOUT_MS).message)];
  const { failures, found } = answer;
  // The addon's own finding has that remedy.
  const main = found || (name === 'nvml' && !native().addon) ? undefined : mainFailure(failures);
  const tried = failures.map((failure) =>
    finding(name, found ? 'warning' : 'failed', failure.path, failure.cause, failure === main ? failure.remedy : null),
  );
  if (!found) return tried;
  const { driverVersion, cudaVersion, devices } = found.snapshot;
  const said = `driver ${driverVersion ?? 'unknown'}, CUDA ${formatCudaVersion(cudaVersion)}, ${plural(devices.length, 'GPU')}`;
  const counters = found.counterFailure
    ? [finding(name, 'warning', null, `Windows' counters give no sizes: ${found.counterFailure}`)]
    : [];
  return [...tried, finding(name, 'ok', found.path, said), ...counters];
}

function examineDevices(snapshot: Snapshot): Finding[] {
  const warnings = [...snapshot.warnings];
  const units = visibleDevices(snapshot, (warning) => warnings.push(warning));
  const readable = units.filter(({ device }) => device.memory);
  const notes = warnings.map(({ message }) => finding('devices', 'warning', null, message));
  if (units.length === 0)
    return [...notes, finding('devices', 'failed', null, noDevices(snapshot, {}).message.split('\n')[0] ?? '')];
  if (readable.length === 0)
    return [...notes, finding('devices', 'failed', null, 'no device reports its memory, so none can be leased')];
  for (const { label, device } of units) {
    const restriction = restrictionOf(device);
    if (restriction)
      notes.push(finding('devices', 'warning', null, `${label} ${restriction.text}`, restriction.remedy));
  }
  const open = readable.filter(({ device }) => restrictionOf(device)?.takesJobs ?? true);
  if (open.length === 0) return [...notes, finding('devices', 'failed', null, 'no device takes a job')];
  if (open.some(({ device }) => device.processes?.some(({ usedBytes }) => usedBytes === null) ?? true)) {
    const remedy =
      "A job's usage is then estimated from the card's growth. Leave a margin, and call markAllocated() where you can.";
    notes.push(finding('devices', 'warning', null, 'the driver does not say how much each process uses', remedy));
  }
  return [...notes, finding('devices', 'ok', null, `can lease ${open.map(({ label }) => label).join(', ')}`)];
}

function examineLedger(simulated: boolean): Finding {
  try {
    new LedgerFolder(simulated).tryWriting();
    return finding('ledger', 'ok', ledgerPath(simulated), 'can be written and locked');
  } catch (error) {
    const remedy = native().addon ? 'Set VRAMKIT_STATE_DIR to a folder that all jobs can write to.' : null;
    return finding(
      'ledger',
      'failed',
      ledgerPath(simulated),
      native().addon ? messageOf(error) : 'its file locks need the addon',
      remedy,
    );
  }
}

/** Windows, WSL2 and Docker Desktop use the same cards, and cannot share a folder whose locks reach them all. */
function otherLedgers(): Finding[] {
  if (!thisProcess().hasWindowsDriver) return [];
  const answer = 'Windows, WSL2 and Docker Desktop each keep their own ledger for the same card';
  const remedy = "Their leases ignore each other. Start all of a card's jobs from one of them.";
  return [finding('ledger', 'warning', null, answer, remedy)];
}

export function examine(): Examination {
  const simulated = Boolean(process.env.VRAMKIT_SIMULATE);
  const answers = planSources({}).sources.map((make) => {
    const source = make();
    return {
      source,
      answer: source.readSync({ processes: true, telemetry: false, waitForCounters: true }, TIMEOUT_MS),
    };
  });
  // A probe stops at the first source that answers or hangs.
  const snapshot = answers.find(({ answer }) => !answer || answer.found)?.answer?.found?.snapshot;
  const findings = [
    examineAddon(),
    ...answers.flatMap(({ source, answer }) => examineSource(source, answer)),
    ...(snapshot ? examineDevices(snapshot) : []),
    examineLedger(simulated),
    ...otherLedgers(),
  ];
  return {
    usable: findings.some(({ part, status }) => part === 'devices' && status === 'ok'),
    source: snapshot?.source ?? 'none',
    simulated,
    platform: platformName(),
    node: process.version,
    findings,
  };
}
