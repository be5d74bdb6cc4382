const LONGEST_COMPARED = 100;

/** Whether one name could be a slip for the other, and is not merely the least unlike. */
export function resembles(typed: string, known: string): boolean {
  const [a, b] = [typed.slice(0, LONGEST_COMPARED).toLowerCase(), known.toLowerCase()];
  const { distance } = require('fastest-levenshtein') as typeof import('fastest-levenshtein');
  return b.startsWith(a) || distance(a, b) <= Math.max(2, a.length / 3);
}

/** The known name that is closest to a misspelt one; null only when none is known. */
export function nearest(name: string, known: readonly string[]): string | null {
  if (known.length === 0) return null;
  const typed = name.slice(0, LONGEST_COMPARED).toLowerCase();
  const lowered = known.map((candidate) => candidate.toLowerCase());
  // A forgotten unit (`timeout` for `timeoutMs`) is the usual slip, and edit distance alone can miss it.
  const longer = lowered.filter((candidate) => typed.length > 2 && candidate.startsWith(typed));
  const { closest } = require('fastest-levenshtein') as typeof import('fastest-levenshtein');
  return known[lowered.indexOf(closest(typed, longer.length > 0 ? longer : lowered))] ?? null;
}
