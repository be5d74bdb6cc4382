import { setImmediate } from 'node:timers/promises';

/** A clock on which every sleep ends at once, and moves the time on. `at` runs a step when the time has come. */
export function fastClock() {
  let nowMs = 0;
  let steps = [];
  return {
    now: () => nowMs,
    at: (dueMs, step) => steps.push({ dueMs, step }),
    async sleep(ms) {
      nowMs += ms;
      const due = steps.filter(({ dueMs }) => dueMs <= nowMs);
      steps = steps.filter((step) => !due.includes(step));
      for (const { step } of due) await step();
      await setImmediate();
    },
  };
}
