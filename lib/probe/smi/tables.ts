// The two CSV queries.
import type { Warning } from '../../errors';
import { printable, shorten } from '../../text/printable';
import { explainMissingMemory, hasNoTotal, mergeProcesses, unknownDevice, unreadable } from '../device';
import type { Device, GpuProcess } from '../types';
import { busIdIn, bytesIn, lines, memoryIn, numberIn, splitRow, textIn } from './cells';

export const CSV = '--format=csv,noheader,nounits';
export const PROCESS_QUERY = '--query-compute-apps=gpu_uuid,pid,used_gpu_memory,process_name';

const MEMORY = ['memory.total', 'memory.used', 'memory.free'];
const REQUIRED = ['index', 'uuid', 'pci.bus_id', ...MEMORY];
const TELEMETRY = ['power.draw', 'utilization.gpu', 'temperature.gpu'];
const RECOVERY_ACTION = 'gpu_recovery_action';
const RESET_REQUIRED = 'reset_status.reset_required';
/** Fields that some driver does not know, the likeliest first. Driver 610 announces the end of `driver_version`. */
export const OPTIONAL = [
  RECOVERY_ACTION,
  RESET_REQUIRED,
  'compute_cap',
  'memory.reserved',
  'mig.mode.current',
  'compute_mode',
  'pstate',
  ...TELEMETRY,
  'driver_version',
];

export function cardFields(telemetry: boolean, unknown: ReadonlySet<string>): string[] {
  const unwanted = [...(telemetry ? [] : TELEMETRY), ...(unknown.has(RECOVERY_ACTION) ? [] : [RESET_REQUIRED])];
  const optional = OPTIONAL.filter((field) => !unknown.has(field) && !unwanted.includes(field));
  return [...REQUIRED, ...optional, 'name'];
}

export interface CardTable {
  cards: Device[];
  driverVersion: string | null;
  warnings: Warning[];
}

const says = (text: string) => `nvidia-smi says "${printable(shorten(text, 200))}"`;

function computeModeIn(cell = ''): Device['computeMode'] {
  if (/^Exclusive/i.test(cell)) return 'exclusive-process';
  return (['default', 'prohibited'] as const).find((mode) => mode === cell.toLowerCase()) ?? null;
}

// `pstate` is asked for only because the card itself must answer it, and so says when it cannot.
function needsResetIn(cells: string[], action = '', required = ''): boolean | null {
  if (cells.some((cell) => /^\[?GPU requires reset\]?$/i.test(cell))) return true;
  if (/\b(Reset|Reboot|Drain)\b/i.test(action) || required === 'Yes') return true;
  return action === 'None' || required === 'No' ? false : null;
}

export function parseCards(text: string, fields: string[], telemetry: boolean): CardTable {
  const table: CardTable = { cards: [], driverVersion: null, warnings: [] };
  for (const line of lines(text)) {
    const cells = splitRow(line, fields.length);
    if (!cells) continue;
    const cell = (field: string) => cells[fields.indexOf(field)];
    // A failing card can leave even its index unknown, and the rows are in order.
    const index = textIn(cell('index')) ?? String((table.cards.at(-1)?.index ?? -1) + 1);
    if (!/^\d{1,4}$/.test(index)) {
      table.warnings.push(unreadable('a GPU', says(line)));
      continue;
    }
    const card: Device = {
      ...unknownDevice(Number(index)),
      uuid: textIn(cell('uuid')),
      name: textIn(cell('name')),
      pciBusId: busIdIn(cell('pci.bus_id')),
      computeCapability: /^\d+\.\d+$/.exec(cell('compute_cap') ?? '')?.[0] ?? null,
      memory: memoryIn((name) => cell(`memory.${name}`)),
      computeMode: computeModeIn(cell('compute_mode')),
      needsReset: needsResetIn(cells, cell(RECOVERY_ACTION), cell(RESET_REQUIRED)),
    };
    if (cell('mig.mode.current') === 'Enabled') card.migEnabled = true;
    if (telemetry) {
      card.telemetry = {
        utilizationPercent: numberIn(cell('utilization.gpu')),
        temperatureC: numberIn(cell('temperature.gpu')),
        powerWatts: numberIn(cell('power.draw')),
      };
    }
    if (!card.memory || hasNoTotal(card)) {
      const said = MEMORY.map(cell).join(', ');
      explainMissingMemory(card, /N\/A|Not Supported/i.test(said), says(said), table.warnings);
    }
    table.driverVersion ??= textIn(cell('driver_version'));
    table.cards.push(card);
  }
  return table;
}

/** The processes on the card with this UUID. Null where a row without a pid, in their place, says "unsupported". */
export function parseProcesses(text: string, uuid: string): GpuProcess[] | null {
  const listed: GpuProcess[] = [];
  let declined = false;
  for (const line of lines(text)) {
    const [card, pid = '', used, name] = splitRow(line, 4) ?? [];
    if (card === undefined || (card !== uuid && textIn(card) !== null)) continue;
    if (card === uuid && /^\d{1,10}$/.test(pid)) {
      listed.push({ pid: Number(pid), name: textIn(name), usedBytes: bytesIn(used) });
    } else declined = true;
  }
  return declined && listed.length === 0 ? null : mergeProcesses(listed);
}
