import { keyOf } from '../history/index';
import { shorten } from '../text/printable';
import { checkArgs, type ModelSettings } from './options';

/** What a model is known by in the history. A server's port, which changes with each start, is no part of it. */
export function historyKey(name: string, settings: ModelSettings): string {
  if (settings.key) return settings.key;
  const digest =
    'command' in settings
      ? keyOf(settings.command, [name, ...checkArgs(settings.args({ port: 0 }), 'args()')], settings.cwd)
      : keyOf(process.argv[1] ?? '', [name, String(settings.load)]);
  return `${shorten(name, 100)}:${digest}`;
}
