import { printable } from '../../text/printable';

/** HTML or XML that is safe to emit. */
export class Markup {
  constructor(readonly text: string) {}
}

type Part = Markup | string | number | null | undefined | false | Part[];

// XML has no way to write these, escaped or not.
const NOT_IN_XML = /[\p{Cs}\ufffe\uffff]/gu;

function render(part: Part): string {
  if (part instanceof Markup) return part.text;
  if (Array.isArray(part)) return part.map(render).join('');
  if (typeof part === 'number') return String(Number(part.toFixed(3)));
  const entities: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '"': '&quot;', "'": '&#39;' };
  return printable(part || '')
    .replace(NOT_IN_XML, '\ufffd')
    .replace(/[&<>"']/g, (character) => entities[character] as string);
}

/** A template tag that escapes every value which it did not make itself. */
export function markup(literals: TemplateStringsArray, ...parts: Part[]): Markup {
  return new Markup(literals.map((literal, index) => literal + render(parts[index])).join(''));
}
