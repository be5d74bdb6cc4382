// `nvidia-smi -q`, as XML or as text, in one shape.
import { lines } from './cells';

/** Names are in snake case, as the XML has them. A card is named `gpu`, and its value is its bus id. */
export interface Section {
  name: string;
  value: string;
  children: Section[];
}

export function child(section: Section | undefined, ...names: string[]): Section | undefined {
  return section?.children.find(({ name }) => names.includes(name));
}

/** Everything below a section, in the order printed. */
export function descendants(section: Section | undefined): Section[] {
  return section?.children.flatMap((below) => [below, ...descendants(below)]) ?? [];
}

/** The cards of a report; none if it is not one. */
export function parseReport(text: string): Section[] {
  const top = text.trimStart().startsWith('<') ? parseXml(text) : parseText(text);
  return top.filter(({ name }) => name === 'gpu');
}

type XmlNode = Record<string, unknown> & { ':@'?: { id?: string } };

function parseXml(text: string): Section[] {
  const { XMLParser } = require('fast-xml-parser') as typeof import('fast-xml-parser');
  const options = { preserveOrder: true, parseTagValue: false, ignoreAttributes: false, attributeNamePrefix: '' };
  const convert = (nodes: XmlNode[]): Section[] =>
    nodes.flatMap((node) => {
      const [name = '', content] = Object.entries(node)[0] ?? [];
      if (!Array.isArray(content)) return [];
      return { name, value: node[':@']?.id ?? content[0]?.['#text'] ?? '', children: convert(content) };
    });
  try {
    return convert(new XMLParser(options).parse(text)).flatMap(({ children }) => children);
  } catch {
    return [];
  }
}

function parseText(text: string): Section[] {
  const top: Section[] = [];
  const open: { indent: number; section: Section }[] = [];
  for (const line of lines(text)) {
    const indent = line.length - line.trimStart().length;
    const [label = '', ...rest] = line.trim().split(' : ');
    const busId = indent === 0 ? /^GPU (\S+)$/.exec(label)?.[1] : undefined;
    const name = busId ? 'gpu' : label.trim().toLowerCase().replaceAll(' ', '_');
    const section = { name, value: busId ?? rest.join(' : ').trim(), children: [] };
    while ((open.at(-1)?.indent ?? -1) >= indent) open.pop();
    (open.at(-1)?.section.children ?? top).push(section);
    open.push({ indent, section });
  }
  return top;
}
