// Runs on `npm install`. It never fails: without the addon, vramkit still loads and reads nvidia-smi.
const { join } = require('node:path');
const { compileAddon } = require('./compile-addon');

try {
  require('node-gyp-build')(join(__dirname, '..'));
} catch {
  const failure = compileAddon();
  if (failure) console.error(`${failure}\nvramkit: the addon did not compile. \`vramkit doctor\` says what is lost.`);
}
