// The few figures that the test needs from a server's Prometheus page.
import { formatBytes, MiB } from '../../text/quantities';
import { type Endpoint, send } from '../load/endpoint';
import { withDeadline } from '../waiting';

const TIMEOUT_MS = 10_000;
const LARGEST_PAGE_BYTES = 16 * MiB;

export interface Metrics {
  residentBytes: number | null;
  startedAtSeconds: number | null;
  ooms: number | null;
}

export function readMetrics(page: Endpoint, oomMetric: string | undefined, signal: AbortSignal): Promise<Metrics> {
  return withDeadline(TIMEOUT_MS, signal, async (deadline) => {
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of await send(page, { signal: deadline })) {
      size += chunk.length;
      if (size > LARGEST_PAGE_BYTES) throw new Error(`the page is larger than ${formatBytes(LARGEST_PAGE_BYTES)}`);
      chunks.push(chunk);
    }
    const lines = Buffer.concat(chunks).toString().split('\n');
    return {
      residentBytes: sumOf('process_resident_memory_bytes', lines),
      startedAtSeconds: sumOf('process_start_time_seconds', lines),
      ooms: oomMetric === undefined ? null : (sumOf(oomMetric, lines) ?? (isDeclared(oomMetric, lines) ? 0 : null)),
    };
  });
}

/** Over all its label sets. Null when the page has no usable figure for it. */
function sumOf(name: string, lines: readonly string[]): number | null {
  // Braces in a label's value are inside quotes.
  const sample = new RegExp(String.raw`^\s*${name}(?:\s*\{(?:[^"}]|"(?:[^"\\]|\\.)*")*\}\s*|\s+)(\S+)`);
  const values = lines.flatMap((line) => sample.exec(line)?.[1] ?? []).map(Number);
  const usable = values.filter((value) => Number.isFinite(value) && value >= 0);
  return usable.length === 0 ? null : usable.reduce((sum, value) => sum + value);
}

/** A counter with labels has no sample until it first rises. OpenMetrics declares it without its `_total`. */
function isDeclared(name: string, lines: readonly string[]): boolean {
  const declaration = new RegExp(String.raw`^#\s*TYPE\s+(${name}|${name.replace(/_total$/, '')})\s`);
  const samples = new RegExp(String.raw`^\s*${name}(_total)?[\s{]`);
  return lines.some((line) => declaration.test(line)) && !lines.some((line) => samples.test(line));
}
