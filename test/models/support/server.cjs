// A model server on a simulated card: node server.cjs PORT SETTINGS_AS_JSON
const { spawn } = require('node:child_process');
const { createServer } = require('node:http');

const { size, readyAfterMs = 0, says, exitsWith, stubborn, worker } = JSON.parse(process.argv[3]);
if (stubborn) process.on('SIGTERM', () => {});
if (says) console.error(says);
if (exitsWith) process.exit(exitsWith);
const workerPid = worker && spawn(process.execPath, ['-e', 'setInterval(() => {}, 1000)'], { stdio: 'ignore' }).pid;

let ready = false;
createServer((request, response) => {
  if (request.url === '/crash') {
    console.error('CUDA error: an illegal memory access');
    process.exit(70);
  }
  if (request.url === '/break') ready = false;
  response.writeHead(ready ? 200 : 503).end(JSON.stringify({ pid: process.pid, workerPid, note: process.env.NOTE }));
}).listen(Number(process.argv[2]), '127.0.0.1');

setTimeout(() => {
  if (size) require('vramkit/testing').allocate(size);
  ready = true;
}, readyAfterMs);
