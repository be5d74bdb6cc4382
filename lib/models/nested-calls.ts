// Calls that are made from within other calls, and can therefore wait for each other.
import type { LoadedModel } from './loaded-model';

export interface RunningCall {
  loaded: LoadedModel;
  ended: boolean;
  /** For each call within it that has to wait, a function that gives that call's model if it is loaded. */
  waitsFor?: Set<() => LoadedModel | undefined>;
}

/** `warmed` is for `warm`, which runs nothing. */
export type CallOutcome = 'succeeded' | 'failed' | 'warmed';

export const stillRunning = (calls: RunningCall[]) => calls.filter(({ ended }) => !ended);

/**
 * Whether a model that is at its `concurrency` will have a place again. It will if one of its calls can end: a call that
 * waits only for models which themselves will have a place.
 */
export function willHavePlace(model: LoadedModel | undefined, visited: LoadedModel[] = []): boolean {
  if (!model?.isFull) return true;
  if (visited.includes(model)) return false;
  const canEnd = ({ waitsFor = new Set() }: RunningCall) =>
    [...waitsFor].every((inner) => willHavePlace(inner(), [...visited, model]));
  return [...model.calls].some(canEnd);
}
