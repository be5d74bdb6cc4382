// Prints the last line of a CI run from vitest's JSON report. A file that did not even load counts as a failure.
import { readFileSync } from 'node:fs';

const { numPassedTests, numFailedTests, testResults } = JSON.parse(readFileSync(process.argv[2], 'utf8'));
const broken = testResults.filter(
  ({ status, assertionResults }) => status === 'failed' && assertionResults.every((test) => test.status !== 'failed'),
);
console.log(`${numPassedTests} passed, ${numFailedTests + broken.length} failed`);
