import { codeOf, messageOf } from '../../errors';
import { shorten } from '../../text/printable';
import { withMaskedUrls } from '../../text/url';

/** The cause of a failure when nothing listens at the address. */
export const REFUSED = 'ECONNREFUSED';

/** A few words that failures of one kind share. */
export function causeOf(error: unknown): string {
  // `fetch` and an aborted request both keep what happened in `cause`.
  const inner = (error as Error | null)?.cause ?? error;
  if ((inner as Error | null)?.name === 'TimeoutError') return 'no answer in time';
  return shorten(codeOf(inner) ?? withMaskedUrls(messageOf(error)), 120);
}
