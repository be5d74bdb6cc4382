import type { Decisions } from './admission';
import type { Standing } from './types';
import type { Unit } from './units';
import { describeReason } from './wording';

/** The `onWait` callbacks of a pool's waiters. Each hears its standing when that has changed. */
export class Audience {
  readonly #members = new Map<string, { onWait(standing: Standing): void; heard?: Standing }>();

  add(id: string, onWait: (standing: Standing) => void): void {
    this.#members.set(id, { onWait });
  }

  delete(id: string): void {
    this.#members.delete(id);
  }

  tell(waiting: Decisions['waiting'], units: Unit[], onThrow: (id: string, error: unknown) => void): void {
    if (this.#members.size === 0) return;
    waiting.forEach(({ waiter, reason }, index) => {
      const member = this.#members.get(waiter.id);
      if (!member || reason.code === 'never-fits') return;
      const standing = { position: index + 1, code: reason.code, reason: describeReason(waiter, reason, units) };
      if (member.heard?.position === standing.position && member.heard.reason === standing.reason) return;
      member.heard = standing;
      try {
        member.onWait({ ...standing });
      } catch (error) {
        onThrow(waiter.id, error);
      }
    });
  }
}
