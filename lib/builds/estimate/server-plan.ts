import { type BufferPlan, type FitRun, planBuffers } from './fit-params';
import type { ServerFlags } from './server-flags';

/** llama.cpp rounds each cache up to this many tokens. */
const CACHE_STEP_TOKENS = 256;

interface ServerPlan {
  buffers: BufferPlan['buffers'];
  /** Part of the context grows with the slots, and may be overstated. */
  growsWithSlots: boolean;
}

/**
 * The buffers of a llama-server with these flags. llama-fit-params cannot plan one cache shared by several slots, which
 * is the server's default. That takes what one slot does, plus what each slot keeps for itself: a recurrent state, or a
 * sliding window. The latter shows as the difference between one slot and several, for the same context and batch.
 */
export async function planServer(run: FitRun, { args, slots, unified }: ServerFlags): Promise<ServerPlan> {
  const plan = (count: number, ...more: string[]) => planBuffers(run, ['-np', String(count), ...args, ...more]);
  if (!unified || slots === 1) return { buffers: (await plan(slots)).buffers, growsWithSlots: false };

  const single = await plan(1);
  const step = slots * CACHE_STEP_TOKENS;
  const tokens = single.contextTokens && Math.ceil(single.contextTokens / step) * step;
  const sameContext = tokens ? ['-c', String(tokens)] : [];
  const sameBatch = single.microBatchTokens ? ['-ub', String(Math.ceil(single.microBatchTokens / slots))] : [];
  const one = tokens === single.contextTokens ? single : await plan(1, ...sameContext);
  const several = await plan(slots, ...sameContext, ...sameBatch);

  let growsWithSlots = false;
  const buffers: ServerPlan['buffers'] = new Map();
  for (const [name, parts] of single.buffers) {
    const contextIn = (other: BufferPlan) => other.buffers.get(name)?.contextBytes ?? 0;
    const growthBytes = Math.max(0, contextIn(several) - contextIn(one));
    growsWithSlots ||= growthBytes > 0;
    buffers.set(name, { ...parts, contextBytes: parts.contextBytes + growthBytes });
  }
  return { buffers, growsWithSlots };
}
