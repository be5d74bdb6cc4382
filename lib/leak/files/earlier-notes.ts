// Recordings by earlier versions have only a note where today's have a doubt. The same evidence gives the same verdict.
import type { Spell } from '../check-options';
import type { LeakTestOptions } from '../options';
import type { Recording } from '../recording';

/** The recording, with each note that tells of memory which was not seen turned into a doubt. */
export function withDoubtsFromNotes(recording: Recording, { device, ram }: LeakTestOptions, spell: Spell): Recording {
  const isOfProcess = recording.series.some(({ label }) => label.startsWith('process '));
  const isOfPreset = /\/v2\/transcribe(\?|$)/.test(recording.target ?? '');
  const choose = `If the thing under test was on a recorded card, name that card with ${spell('device')}.`;
  const rules: [note: RegExp, isSettled: boolean, remedy: string][] = [
    [/^A reading failed/, false, 'Run the test again.'],
    [/^the memory of .* cannot be read/, device !== undefined, choose],
    [/^The cards are this machine's/, device !== undefined || isOfProcess, choose],
    [/^No GPU's memory can be read, so/, ram ?? isOfPreset, `To accept that, give ${spell('ram')}.`],
  ];
  const notes: string[] = [];
  const doubts = [...recording.doubts];
  for (const note of recording.notes) {
    const remedy = rules.find(([pattern, isSettled]) => !isSettled && pattern.test(note))?.[2];
    if (remedy) doubts.push(`${note.replace(/\.?$/, '.')} ${remedy}`);
    else notes.push(note);
  }
  return { ...recording, notes, doubts };
}
