import { emptyMemo, readAll } from '../../../dist/probe/smi/dialogue.js';

export const said = (text, status = 0) => ({ status, text, errors: '' });

/**
 * Holds the nvidia-smi source's dialogue with `answer(args)`, which returns `said(...)`, in place of a program.
 * The reader that it returns gives a snapshot or a failure, and keeps the last reading's questions in `asked`.
 */
export function readerOver(answer) {
  const memo = emptyMemo();
  return function read({ processes = true, telemetry = false } = {}) {
    read.asked = [];
    const dialogue = readAll('nvidia-smi', { processes, telemetry }, memo);
    let step = dialogue.next();
    while (!step.done) {
      read.asked.push(step.value.join(' '));
      step = dialogue.next(answer(step.value));
    }
    return step.value.found?.snapshot ?? step.value.failures[0];
  };
}

/**
 * Answers as nvidia-smi does from rows of cells by field name. A field that the first card lacks is unknown to it.
 * `others` has the text for any other command line.
 */
export function fromRows({ cards, processes = [], others = {} }) {
  return (args) => {
    const [option, list] = (args[0] ?? '').split('=');
    if (!list) return args.join(' ') in others ? said(others[args.join(' ')]) : said('Invalid combination.\n', 2);
    const fields = list.split(',');
    const table = (rows) => said(rows.map((row) => `${fields.map((field) => row[field]).join(', ')}\n`).join(''));
    if (option === '--query-compute-apps') return table(processes);
    const unknown = fields.find((field) => !(field in cards[0]));
    if (unknown) return said(`Field "${unknown}" is not a valid field to query.\n\n`, 2);
    const chosen = args.includes('-i') ? cards.filter(({ index }) => String(index) === args.at(-1)) : cards;
    return chosen.length > 0 ? table(chosen) : said('No devices were found\n', 6);
  };
}

/** A card's cells on a recent driver. */
export const cardRow = (changes) => ({
  index: 0,
  uuid: 'GPU-aa',
  name: 'Test card',
  'pci.bus_id': '00000000:0A:00.0',
  driver_version: '580.1',
  'memory.total': 8192,
  'memory.used': 1000,
  'memory.free': 7000,
  'memory.reserved': 192,
  compute_cap: '8.6',
  'mig.mode.current': '[N/A]',
  compute_mode: 'Default',
  gpu_recovery_action: 'None',
  pstate: 'P8',
  'power.draw': '31.25',
  'utilization.gpu': 7,
  'temperature.gpu': 45,
  ...changes,
});
