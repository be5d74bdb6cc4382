// Calls that are made from within other calls, and can therefore wait for each other.
import type { LoadedModel } from './loaded-model';

export interface RunningCall {
  loaded: LoadedModel;
  ended: boolean;
}

/** `warmed` is for `warm`, which runs nothing. */
export type CallOutcome = 'succeeded' | 'failed' | 'warmed';

/** A call that waits for its model, and so keeps the calls that it was made within from ending. */
export interface NestedWait {
  enclosing: RunningCall[];
  /** Undefined while the model has to be loaded. Otherwise the call may be waiting for a place under its `concurrency`. */
  model(): LoadedModel | undefined;
}

export const stillRunning = (calls: RunningCall[]) => calls.filter(({ ended }) => !ended);

/** Those of `waits` that can never end if none of `held` does: each waits for a full model whose calls all wait too. */
export function stuckWaits(waits: NestedWait[], held: NestedWait[] = []): NestedWait[] {
  let stuck = waits;
  for (let before = Infinity; stuck.length < before; ) {
    before = stuck.length;
    const waitingCalls = new Set([...stuck, ...held].flatMap(({ enclosing }) => enclosing));
    stuck = stuck.filter((wait) => {
      const model = wait.model();
      return model?.isFull && [...model.calls].every((call) => waitingCalls.has(call));
    });
  }
  return stuck;
}

/** The models that stay in use until the load for `own` has its memory, also through calls that wait for a place in them. */
export function modelsBlockedBy(own: NestedWait[], all: NestedWait[]): Set<LoadedModel> {
  const modelsOf = ({ enclosing }: NestedWait) => stillRunning(enclosing).map(({ loaded }) => loaded);
  const blocked = new Set(own.flatMap(modelsOf));
  const forLoads = all.filter((wait) => !wait.model());
  const stuck = blocked.size > 0 ? stuckWaits(all, forLoads) : [];
  // A set's loop also visits what is added during it.
  for (const model of blocked)
    for (const outer of stuck.filter((wait) => wait.model() === model).flatMap(modelsOf)) blocked.add(outer);
  return blocked;
}
