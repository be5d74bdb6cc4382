// The table that plain `nvidia-smi` draws, saved in a loop. Each has a line with the time, and two lines for each card:
//   |   0  NVIDIA L4              On  |   00000000:01:00.0 Off |            0 |
//   | N/A   50C    P0     30W /  72W  |    4000MiB /  23034MiB |  50%  Default |
import { MiB } from '../../../text/quantities';
import { badLine } from '../bad-line';
import type { Layout, Row } from './layout';
import type { Clock } from './timestamps';

const CARD = /^\|\s+(\d+)\s+([^|]*)\|[^|]*\|[^|]*\|$/;
const MODE = /(^|\s+)(On|Off|TCC|WDDM|MCDM|N\/A|ERR!)$/;
const MEMORY = /(\d+)Mi?B\s*\/\s*(\d+)Mi?B/;

export const isSmiTable = (text: string) => /^\s*\|\s*NVIDIA-SMI\s/.test(text);

export function smiTableLayout(clock: Clock, add: (row: Row) => void): Layout {
  let [atMs, nextMs] = [Number.NaN, Number.NaN];
  let amongCards = false;
  let card: { index: number; name: string | null } | null = null;
  return {
    read(padded, line, unfinished) {
      const text = padded.trim();
      if (!text.startsWith('|')) {
        const ms = /\d:\d\d:\d\d/.test(text) ? clock.read(text) : Number.NaN;
        if (!Number.isNaN(ms)) nextMs = ms;
      } else if (isSmiTable(text)) {
        if (Number.isNaN(nextMs)) throw badLine(line, 'no time, such as Tue Mar  3 10:00:00 2026, above this table');
        [atMs, nextMs, amongCards, card] = [nextMs, Number.NaN, true, null];
      } else if (/^\|\s*(MIG devices|(Compute )?processes):/i.test(text)) {
        amongCards = false;
      } else if (card) {
        const [, used, total] = MEMORY.exec(text) ?? [];
        const [usedBytes, totalBytes] = used ? [Number(used) * MiB, Number(total) * MiB] : [null, null];
        const unknown = { freeBytes: null, uuid: null, otherId: null, host: null, pid: null };
        if (used || !unfinished) add({ line, atMs, usedBytes, totalBytes, ...card, ...unknown });
        card = null;
      } else if (amongCards) {
        const [, index, name = ''] = CARD.exec(text) ?? [];
        if (index) card = { index: Number(index), name: name.trim().replace(MODE, '') || null };
        else if (MEMORY.test(text)) throw badLine(line, 'no line with the number of a card above these figures');
      }
    },
  };
}
