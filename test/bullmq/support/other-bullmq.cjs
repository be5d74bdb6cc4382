// Loaded with --require: makes "bullmq" mean the package that VRAMKIT_TEST_BULLMQ names.
const Module = require('node:module');

const resolve = Module._resolveFilename;
Module._resolveFilename = (request, ...rest) =>
  resolve.call(Module, request.replace(/^bullmq(?=\/|$)/, process.env.VRAMKIT_TEST_BULLMQ), ...rest);
