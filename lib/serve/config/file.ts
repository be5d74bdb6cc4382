// Reads a config file, and gives each fault its line.
import { readFile } from 'node:fs/promises';
import { dirname, resolve } from 'node:path';
import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from 'yaml';
import { codeOf, messageOf, VramkitError } from '../../errors';
import { decodeText } from '../../text/decode';
import { printable, shorten } from '../../text/printable';
import { PORT } from './entries';
import { configFrom } from './settings';
import type { Config } from './types';
import { ConfigFault, type Path } from './values';

/** The parser's own messages quote the file, which holds keys, so we word its codes ourselves. */
const SYNTAX_FAULTS: Record<string, string> = {
  TAB_AS_INDENT: 'YAML takes spaces for an indent, and no tabs',
  BAD_INDENT: 'the indent is wrong, or a bracket before this place is not closed',
  DUPLICATE_KEY: 'this name is given twice',
  BAD_DQ_ESCAPE: 'a backslash between double quotes starts an escape: use single quotes',
  MULTIPLE_DOCS: 'a second YAML document starts here',
  TAG_RESOLVE_FAILED: 'a value that starts with ! needs quotes',
};
const ANY_SYNTAX_FAULT = `this is not valid YAML. Check the indents, quotes, brackets and the space after each colon, and put "${PORT}" or any other "\${NAME}" in quotes`;

/** What comes along when text is copied from a page. On a line that is at fault, it is the likely cause. */
const PASTED: [RegExp, string][] = [
  [/\u00a0/, 'this line has a no-break space, which YAML does not take for a space'],
  [/^```/, 'this line is a Markdown fence: remove it, and the one at the end'],
];

/** Where the file has the value at `path`, or else the nearest value that holds it. */
function offsetOf(document: Document, path: Path): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
    node = isSeq(node) ? node.items[Number(step)] : pair?.value;
    const start = pair?.key ?? node;
    offset = (isNode(start) ? start.range?.[0] : undefined) ?? offset;
  }
  return offset;
}

const nameOf = (path: Path) =>
  path.map((step, index) => (typeof step === 'number' ? `[${step}]` : `${index ? '.' : ''}${shorten(step, 60)}`));

export async function readConfig(file: string): Promise<Config> {
  const refuse = (message: string) => new VramkitError('INVALID_OPTION', printable(message));
  const bytes = await readFile(file).catch((error: unknown) => {
    throw refuse(`cannot read ${file}: ${codeOf(error) === 'ENOENT' ? 'there is no such file' : messageOf(error)}`);
  });
  const lineCounter = new LineCounter();
  const source = decodeText(bytes).replace(/\r\n?/g, '\n');
  const refuseAt = (offset: number, problem: string) => {
    const { line } = lineCounter.linePos(offset);
    const pasted = PASTED.find(([pattern]) => pattern.test(source.split('\n')[line - 1] ?? ''))?.[1];
    return refuse(`${file}, line ${line}: ${pasted ?? problem}`);
  };

  const options = { schema: 'failsafe', merge: true, lineCounter, prettyErrors: false };
  const document = parseDocument(source, options);
  const [fault] = [...document.errors, ...document.warnings];
  if (fault) throw refuseAt(fault.pos[0], SYNTAX_FAULTS[fault.code] ?? ANY_SYNTAX_FAULT);
  visit(document, {
    Alias(_key, alias) {
      if (alias.resolve(document)) return;
      throw refuseAt(alias.range?.[0] ?? 0, 'a value that starts with * needs quotes, or an anchor of that name');
    },
  });

  try {
    return configFrom(document.toJS({ mapAsMap: true }) ?? new Map(), dirname(resolve(file)));
  } catch (error) {
    if (!(error instanceof ConfigFault)) throw refuse(`${file}: ${messageOf(error)}`);
    const { path, field, message } = error;
    const offset = offsetOf(document, field === undefined ? path : [...path, field]);
    throw refuseAt(offset, path.length > 0 ? `${nameOf(path).join('')}: ${message}` : message);
  }
}
