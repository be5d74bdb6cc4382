// VRAMKIT_SIMULATE=24G node examples/service/server.mjs
// curl 'http://127.0.0.1:8080/?hello'
import { GpuPool } from 'vramkit';
import { createApp } from './app.mjs';

const pool = await GpuPool.create({ maxWaiting: 5, acquireTimeoutMs: 30_000 });
const server = createApp(pool).listen(Number(process.env.PORT ?? 8080), '127.0.0.1', () =>
  console.log(`http://127.0.0.1:${server.address().port}`),
);

// pm2 sends SIGINT, and systemd and Docker send SIGTERM.
for (const signal of ['SIGINT', 'SIGTERM']) {
  process.on(signal, async () => {
    const closed = new Promise((resolve) => server.close(resolve));
    setInterval(() => server.closeIdleConnections(), 100);
    await pool.drain({ timeoutMs: 20_000 });
    await closed;
    process.exit();
  });
}
