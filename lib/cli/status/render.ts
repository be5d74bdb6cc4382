// The status page, in 80 columns.
import {
  type LeasableDevice,
  type LeaseStatus,
  leasableDevices,
  type PoolStatus,
  sum,
  type WaiterStatus,
} from '../../leases/index';
import type { Device } from '../../probe/types';
import { trySignal } from '../../process/index';
import { printable, shorten } from '../../text/printable';
import { formatBytes, formatCudaVersion, formatDuration } from '../../text/quantities';
import { wrap } from '../../text/wrap';
import type { Paint } from '../terminal';
import { restrictionOf } from './restriction';

const BAR = 24;
const MOST_PROCESSES = 12;
const MOST_WAITERS = 20;

const cell = (text: string, width: number) => shorten(printable(text), width).padEnd(width);
const size = (bytes: number | null) => formatBytes(bytes).padStart(10);

function heading({ simulated, source, driverVersion, cudaVersion }: PoolStatus, paint: Paint): string {
  if (source === 'none') return 'No NVIDIA driver answered. `vramkit doctor` says what to do.';
  const facts = `driver ${printable(driverVersion ?? 'unknown')}, CUDA ${formatCudaVersion(cudaVersion)}, read through ${source}`;
  return simulated ? `${paint('yellow', 'Simulated GPUs')}: ${paint('dim', facts)}` : paint('dim', facts);
}

function memoryLine({ memory }: Device, heldBackBytes: number, paint: Paint): string {
  if (!memory) return '  memory unknown';
  const cells = (bytes: number) => Math.max(0, Math.min(BAR, Math.round((BAR * bytes) / memory.totalBytes) || 0));
  const used = cells(memory.usedBytes);
  const held = cells(memory.usedBytes + heldBackBytes) - used;
  const bar =
    paint('cyan', '█'.repeat(used)) + paint('yellow', '▒'.repeat(held)) + paint('dim', '·'.repeat(BAR - used - held));
  const heldBack = heldBackBytes > 0 ? `, ${formatBytes(heldBackBytes)} held back` : '';
  return `  ${bar}  ${formatBytes(memory.freeBytes)} free of ${formatBytes(memory.totalBytes)}${heldBack}`;
}

function processLines({ processes }: Device): string[] {
  const largestFirst = (processes ?? []).toSorted((a, b) => (b.usedBytes ?? 0) - (a.usedBytes ?? 0));
  const lines = largestFirst.slice(0, MOST_PROCESSES).map(({ pid, name, usedBytes }) => {
    return `  ${String(pid).padStart(8)}  ${size(usedBytes)}  ${cell(name?.split(/[\\/]/).at(-1) ?? '', 54)}`;
  });
  return largestFirst.length > lines.length
    ? [...lines, `  and ${largestFirst.length - lines.length} more processes`]
    : lines;
}

function counterLines({ counterTotalBytes }: Device, paint: Paint): string[] {
  if (counterTotalBytes === undefined) return [];
  return [paint('dim', `  Sizes are from Windows' counters, which add up to ${formatBytes(counterTotalBytes)}.`)];
}

function restrictionLines(device: Device, paint: Paint): string[] {
  const restriction = restrictionOf(device);
  return restriction ? [`  ${paint(restriction.takesJobs ? 'yellow' : 'red', restriction.text)}`] : [];
}

function title(label: string, { name, telemetry, unifiedMemory }: Device, paint: Paint): string {
  const { utilizationPercent: busy = null, temperatureC: heat = null, powerWatts: power = null } = telemetry ?? {};
  const notes = [
    unifiedMemory && "host's RAM",
    busy !== null && `${busy}% busy`,
    heat !== null && `${heat} °C`,
    power !== null && `${Math.round(power)} W`,
  ]
    .filter(Boolean)
    .join('  ');
  return `${paint('bold', label)}  ${cell(name ?? '', 75 - label.length - notes.length)}  ${notes && paint('dim', notes)}`;
}

function cardLines(card: Device, units: LeasableDevice[], leases: LeaseStatus[], paint: Paint): string[] {
  const own = units.filter((unit) => unit.card === card);
  const header =
    own[0]?.device === card
      ? []
      : [
          title(`GPU ${card.index}`, card, paint),
          `  ${card.migEnabled ? `MIG on, ${own.length} slices` : 'not for CUDA'}`,
        ];
  const shares = leases.flatMap(({ devices }) => devices);
  return header.concat(
    own.flatMap(({ memoryId, label, device }) => {
      const onBank = (id: string) => units.some((unit) => unit.id === id && unit.memoryId === memoryId);
      const heldBackBytes = sum(shares, (share) => (onBank(share.id) && share.heldBackBytes) || 0);
      return [
        title(label, device, paint),
        memoryLine(device, heldBackBytes, paint),
        ...restrictionLines(device, paint),
        ...processLines(device),
        ...counterLines(device, paint),
      ];
    }),
  );
}

function claimCells(
  { label, user, pid, vramBytes, sinceMs }: LeaseStatus | WaiterStatus,
  nowMs: number,
  width: number,
): string {
  const reserved = vramBytes === 0 ? 'no size'.padStart(10) : size(vramBytes);
  return `${cell(label ?? '-', width)} ${cell(user ?? '-', 9)} ${String(pid ?? '-').padStart(7)} ${formatDuration(Math.max(0, nowMs - sinceMs)).padStart(8)} ${reserved}`;
}

function leaseNotes(
  { askedToLeaveFor, grownToBytes, pid, attachedPids, leftBehind, suspended }: LeaseStatus,
  waiting: WaiterStatus[],
): string[] {
  const notes = waiting
    .filter(({ id }) => id === askedToLeaveFor)
    .map(({ position, label }) => `asked to leave for ${label ? `"${label}", ` : ''}number ${position} in the queue`);
  if (grownToBytes !== null) notes.push(`is past its size, and reserves ${formatBytes(grownToBytes)} for now`);
  if (suspended) notes.push('its holder is suspended or blocked, and answers nobody');
  const running = attachedPids.filter((each) => trySignal(each, 0));
  const pids = running.length > 0 && `${running.length > 1 ? 'pids' : 'pid'} ${running.join(', ')}`;
  if (leftBehind)
    return [...notes, `its command has ended, and the lease goes on for ${pids || 'processes'} that it left behind`];
  if (pid === null || trySignal(pid, 0)) return notes;
  const job = pids ? `as ${pids}` : 'in processes that it started';
  return [...notes, `pid ${pid} has died, and its job runs on ${job}`];
}

function leaseLines({ leases, waiting }: PoolStatus, nowMs: number, paint: Paint): string[] {
  if (leases.length === 0) return [];
  const rows = leases.flatMap((lease) => [
    ...lease.devices.map(({ label, usedBytes, estimated }) => {
      const used = usedBytes === null ? '-' : `${estimated ? '~' : ''}${formatBytes(usedBytes)}`;
      const where = label?.replace('GPU ', '').replace(' slice ', '.') ?? '?';
      const note = lease.idle ? 'idle' : lease.parentId ? 'nested' : lease.resident ? 'resident' : '';
      return `  ${cell(where, 4)} ${claimCells(lease, nowMs, 14)} ${used.padStart(10)} ${note}`;
    }),
    ...[...(lease.jobId ? [`job ${lease.jobId}`] : []), ...leaseNotes(lease, waiting)]
      .flatMap((note) => wrap(printable(note), 7))
      .map((line) => paint('dim', line)),
  ]);
  return [
    '',
    paint('bold', 'Leases'),
    paint('dim', '  GPU  LABEL          USER          PID      AGE   RESERVED       USED'),
    ...rows,
  ];
}

function queueLines(waiting: WaiterStatus[], most: number, nowMs: number, paint: Paint): string[] {
  if (waiting.length === 0) return [];
  const rows = waiting
    .slice(0, most)
    .flatMap((waiter) => [
      `  ${cell(String(waiter.position), 4)} ${claimCells(waiter, nowMs, 14)} ${cell(String(waiter.priority).padStart(10), 10)}`,
      ...wrap(printable(waiter.jobId ? `job ${waiter.jobId}: ${waiter.reason}` : waiter.reason), 7).map((line) =>
        paint('dim', line),
      ),
    ]);
  const more = waiting.length > most ? [`  and ${waiting.length - most} more: see \`vramkit status --all\``] : [];
  return [
    '',
    paint('bold', 'Waiting'),
    paint('dim', '  #    LABEL          USER          PID   WAITED      WANTS   PRIORITY'),
    ...rows,
    ...more,
  ];
}

export function renderStatus(status: PoolStatus, nowMs: number, paint: Paint, all = false): string {
  const units = leasableDevices(status);
  return [
    heading(status, paint),
    ...status.devices.flatMap((card) => ['', ...cardLines(card, units, status.leases, paint)]),
    ...leaseLines(status, nowMs, paint),
    ...queueLines(status.waiting, all ? Infinity : MOST_WAITERS, nowMs, paint),
    ...status.warnings.flatMap(({ message }) => ['', ...wrap(printable(`warning: ${message}`), 0)]),
  ]
    .map((line) => line.trimEnd())
    .join('\n');
}
