import { once } from "node:events";
import { connect, createServer } from "node:net";
import { Transform } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

const THROTTLED_BYTES_PER_MS = 200;

/**
 * Passes TCP connections on to an address, and can slow, hold or cut them.
 * @param {import("node:test").TestContext} t
 * @param {string} address
 */
export async function startRelay(t, address) {
  /** @type {Set<import("node:net").Socket>} */
  const sockets = new Set();
  let open = true;
  let throttled = false;
  const server = createServer((near) => {
    if (!open) return void near.destroy();
    const far = connect(Number(address.split(":").at(-1)), "127.0.0.1");
    for (const socket of [near, far]) {
      sockets.add(socket);
      socket.on("error", () => undefined);
    }
    const answers = new Transform({
      transform(/** @type {Buffer} */ chunk, _, done) {
        void sleep(throttled ? chunk.length / THROTTLED_BYTES_PER_MS : 0).then(() => done(null, chunk));
      },
    });
    near.pipe(far).pipe(answers).pipe(near);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const relay = {
    address: `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`,
    /** Answers pass slowly from now on. */
    throttle() {
      throttled = true;
    },
    /** Nothing more passes on the present connections. */
    freeze() {
      for (const socket of sockets) socket.unpipe();
    },
    /** Breaks every connection, and takes no more until `mend`. */
    cut() {
      open = false;
      for (const socket of sockets) socket.destroy();
    },
    mend() {
      open = true;
    },
  };
  t.after(() => {
    relay.cut();
    server.close();
  });
  return relay;
}
