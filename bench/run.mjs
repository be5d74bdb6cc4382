// Prints the benchmark as a Markdown table. With names, runs only those files of cases/.
import { readdirSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';

// With this set, every Node process reads a bundle of certificates first, which would flatter each ratio to one.
delete process.env.NODE_EXTRA_CA_CERTS;
// The user's own history and jobs are left alone. A simulated host has its own.
Object.assign(process.env, { VRAMKIT_HISTORY: 'off', VRAMKIT_JOBS: 'off' });

const all = readdirSync(new URL('cases', import.meta.url)).map((file) => file.replace(/\.mjs$/, ''));
const names = process.argv.length > 2 ? process.argv.slice(2) : all;
const unknown = names.find((name) => !all.includes(name));
if (unknown) {
  console.error(`There is no case "${unknown}". The cases are: ${all.join(', ')}.`);
  process.exit(2);
}

console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}.`);
console.log("Every card is simulated: these are vramkit's own overheads, not a driver's.\n");
console.log('| work | beside | result | goal | |\n| --- | --- | --- | --- | --- |');
for (const name of names) {
  try {
    const { default: measure } = await import(`./cases/${name}.mjs`);
    for (const { work, beside, value, goal, met } of await measure()) {
      const verdict = goal && (met ? 'met' : 'missed');
      console.log(`| ${work} | ${beside} | ${Number(value.toPrecision(3))} | ${goal} | ${verdict} |`);
    }
  } catch (error) {
    console.log(`| ${name} | not measured: ${error.message.split('\n')[0]} | | | |`);
    process.exitCode = 1;
  }
}
